"""PACOL (Li and Ditzler, 2023), from its description."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.alignment import DISTANCE, weight_gradient
from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import Proposal, random_rows
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.scene import new_seed
from art_cl.errors import check_count, check_number
from art_cl.estimators.preprocessing import Steps, to_tensors
from art_cl.progress import Tick
from art_cl.seeds import seeded
from art_cl.training.anatomy import copy_model
from art_cl.training.network import Network


class PacolAttack(TaskTargetedPoisoningAttack):
    """Gradient matching in rounds, between which a copy of the model takes one training step on the poison.

    It lowers the squared distance between the gradients or, on colour images, raises their cosine.

    :param rounds: each has new target gradients, and `max_iter` steps of `eps_step`, 2 · eps / max_iter by default.
    :param lr: the rate of that training step, which is plain SGD.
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
    def defaults(cls, settings: Mapping[str, Any], eps: float, learners: Collection[str]) -> dict[str, Any]:
        return {}

    def _check_params(self) -> None:
        super()._check_params()
        check_count("rounds", self.rounds)
        check_number("lr", self.lr)

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        victim, chosen = self._network_for(y, self.precision), random_rows(len(x), count, rng)
        network = Network(copy_model(victim.model), victim.criterion, victim.nb_classes, self.precision, victim.heads)
        rows, labels = to_tensors(network, x[chosen], y[chosen])
        (low, high), step = self.bounds(rows), self.eps_step or 2 * self.eps / self.max_iter
        with torch.enable_grad(), seeded(new_seed(rng), network.device):
            self.engine, at_once = self._engine(network, rows, labels)
            groups = list(self._groups(count, at_once))
            ascents = [SignAscent(rows[span], low[span], high[span], step, self.decay) for span, _ in groups]
            for done in range(1, self.rounds + 1):
                for ascent, (span, batches) in zip(ascents, groups, strict=True):
                    target = self._target_gradients(network, batches, rng)
                    self.in_graph = self._climb(ascent, labels[span], target, network)
                self._train_on(network, torch.cat([ascent.rows for ascent in ascents]), labels)
                progress(done / self.rounds)
        return chosen, np.concatenate([ascent.result() for ascent in ascents])

    def _train_on(self, network: Network, x: torch.Tensor, y: torch.Tensor) -> None:
        drawn = torch.randperm(len(x))[: self.batch_size]
        with network.evaluating():
            gradient = weight_gradient(network, *Steps(self.estimator).for_training(network, x[drawn], y[drawn]))
        for weight, slope in zip(network.weights.values(), gradient, strict=True):
            weight.data.sub_(slope, alpha=self.lr)
