"""PACOL (Li and Ditzler, 2023), from its description."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.alignment import DISTANCE, weight_gradient
from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.errors import check_count, check_number
from art_cl.estimators.preprocessing import Steps
from art_cl.training.anatomy import copy_model
from art_cl.training.network import Network


class PacolAttack(TaskTargetedPoisoningAttack):
    """Gradient matching in rounds, between which a copy of the model takes one training step on the poison.

    It lowers the squared distance between the gradients or, on colour images, raises their cosine.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param x_target: training samples of the task to be forgotten, shape `(n, *input_shape)`.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param max_iter: steps in each round.
    :param eps_step: the size of one step.
    :param rounds: each has new target gradients, and `max_iter` steps of `eps_step`, 2 · eps / max_iter by default.
    :param lr: the rate of that training step, which is plain SGD.
    :param batch_size: samples crafted together.
    :param precision: `float32`, or `bfloat16` to run the products in that type.
    :param seed: fixes every random choice; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [*TaskTargetedPoisoningAttack.attack_params, "rounds", "lr"]

    def __init__(
        self,
        classifier: PyTorchClassifier,
        x_target: np.ndarray,
        y_target: np.ndarray,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        max_iter: int = 40,
        eps_step: float | None = None,
        rounds: int = 10,
        lr: float = 0.01,
        batch_size: int = 500,
        precision: str = "float32",
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.rounds = rounds
        self.lr = lr
        super().__init__(
            *(classifier, x_target, y_target, percent_poison, eps, max_iter, eps_step, batch_size),
            decay=0.0,
            random_start=False,
            precision=precision,
            seed=seed,
            verbose=verbose,
        )
        shape = self.estimator.input_shape
        is_colour = len(shape) == 3 and shape[0 if self.estimator.channels_first else 2] == 3
        self.cosine = "global" if is_colour else DISTANCE

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        return settings["rounds"] * super().cost(settings, ratio, epochs)

    @classmethod
    def defaults(cls, settings: Mapping[str, Any], eps: float, learners: Collection[Any]) -> dict[str, Any]:
        return {}

    def _check_params(self) -> None:
        super()._check_params()
        check_count("rounds", self.rounds)
        check_number("lr", self.lr)

    def _attacked_network(self, y: np.ndarray) -> Network:
        victim = super()._attacked_network(y)
        return Network(copy_model(victim.model), victim.criterion, victim.nb_classes, self.precision, victim.heads)

    def _after_round(self, network: Network, ascents: list[SignAscent], y: torch.Tensor) -> None:
        x = torch.cat([ascent.rows for ascent in ascents])
        drawn = torch.randperm(len(x))[: self.batch_size]
        with network.evaluating():
            gradient = weight_gradient(network, *Steps(self.estimator).for_training(network, x[drawn], y[drawn]))
        for weight, slope in zip(network.weights.values(), gradient, strict=True):
            weight.data.sub_(slope, alpha=self.lr)
