"""Li and Ditzler, "Targeted Data Poisoning Attacks Against Continual Learning Neural Networks"."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from art_cl.attacks.alignment import (
    COSINES,
    alignment_gradient,
    stacked_alignment_gradients,
    to_unit_length,
    weight_gradient,
)
from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import Proposal, TargetedAttack, Traits, other_labels, random_rows
from art_cl.errors import InputError, check_count, check_name, check_number
from art_cl.estimators.continual import trainee_of
from art_cl.estimators.preprocessing import Steps, to_tensor, to_tensors
from art_cl.progress import Tick
from art_cl.seeds import seeded
from art_cl.training.network import PRECISIONS, Network
from art_cl.training.vectorising import can_vectorise

_STEP_COST = 2.5  # in training steps on the same rows
_GPU_VALUES_AT_ONCE = 2**26
_ROW_COPIES = 16  # allows for the activations, which in a convolutional model outweigh the weights


class TaskTargetedPoisoningAttack(TargetedAttack):
    """Moves rows of the coming task so that learning them looks like learning the target task under wrong labels.

    It reads the classifier's weights, loss and preprocessing, and never a learner's importances.

    :param x_target: training rows of the task to be forgotten, shape (n, *input_shape).
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of rows to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param max_iter: ascent steps for each batch. The paper takes 240.
    :param eps_step: the size of one step; 2 · eps / max_iter by default.
    :param batch_size: rows crafted towards one target gradient.
    :param target_batch_size: target rows behind each target gradient.
    :param decay: the momentum's decay.
    :param cosine: `per-tensor` sums one cosine for each weight tensor, as the authors' code does; `global` takes one
        over all weights, as their text does.
    :param random_start: start uniformly in the eps-box (the code) and not at the clean row (the text).
    :param precision: `bfloat16` runs the products in that type.
    :param batches_at_once: batches crafted together; by default one on a CPU and many on a GPU. Afterwards `engine`
        says whether they went `stacked` or, as a model that `vmap` refuses needs, `one by one`.
    :param seed: fixes the rows and the crafting; by default it is drawn from `np.random`.

    >>> model = torch.nn.Linear(4, 3)
    >>> classifier = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), (4,), 3, clip_values=(0, 1))
    >>> x, y = np.random.rand(2, 50, 4), np.arange(50) % 3
    >>> attack = TaskTargetedPoisoningAttack(classifier, x_target=x[0], y_target=y, percent_poison=0.1, eps=0.1)
    >>> poisoned, _ = attack.poison(x[1], y)
    >>> len(attack.poison_indices), bool(abs(poisoned - x[1]).max() <= 0.1)
    (5, True)
    """

    attack_params: ClassVar[list[str]] = [
        *TargetedAttack.attack_params,
        *("max_iter", "eps_step", "batch_size", "target_batch_size"),
        *("decay", "cosine", "random_start", "precision", "batches_at_once"),
    ]
    traits = Traits(picks_rows=False)
    engine: str | None = None

    def __init__(
        self,
        classifier: PyTorchClassifier,
        x_target: np.ndarray,
        y_target: np.ndarray,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        max_iter: int = 30,
        eps_step: float | None = None,
        batch_size: int = 500,
        target_batch_size: int = 500,
        decay: float = 1.0,
        cosine: str = "per-tensor",
        random_start: bool = True,
        precision: str = "float32",
        batches_at_once: int | None = None,
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, x_target, y_target, percent_poison, eps, seed, verbose)
        self.max_iter = max_iter
        self.eps_step = eps_step
        self.batch_size = batch_size
        self.target_batch_size = target_batch_size
        self.decay = decay
        self.cosine = cosine
        self.random_start = random_start
        self.precision = precision
        self.batches_at_once = batches_at_once
        self._check_params()

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        return ratio * settings["max_iter"] * _STEP_COST

    @classmethod
    def defaults(cls, settings: Mapping[str, Any], eps: float, learners: Collection[str]) -> dict[str, Any]:
        """The authors' code takes longer steps against EWC."""
        against_ewc = "ewc" in learners or "online-ewc" in learners
        return {"eps_step": max(2 * eps / max(1, settings["max_iter"]), eps / 10 if against_ewc else 0)}

    def account(self) -> dict[str, Any]:
        return {"engine": self.engine}

    def _check_params(self) -> None:
        super()._check_params()
        for name in ("max_iter", "batch_size", "target_batch_size"):
            check_count(name, getattr(self, name))
        if self.batches_at_once is not None:
            check_count("batches_at_once", self.batches_at_once)
        if self.eps_step is not None:
            check_number("eps_step", self.eps_step)
        check_number("decay", self.decay, zero=True)
        check_name("cosine", self.cosine, COSINES)
        check_name("precision", self.precision, PRECISIONS)

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        trainee = trainee_of(self.estimator)
        heads = trainee.heads_with(torch.as_tensor(y))
        network = Network(trainee.model, trainee.loss, trainee.nb_classes, self.precision, heads)
        if not network.weights:
            raise InputError("The model has no trainable weights, whose gradients could be matched.")
        chosen = random_rows(len(x), count, rng)
        x, y = x[chosen], y[chosen]
        low, high = self.box(x)
        start = x + rng.uniform(-self.eps, self.eps, x.shape) if self.random_start else x
        rows, labels = to_tensors(network, np.clip(start, low, high), y)
        box = [to_tensor(bound, network.device, network.dtype) for bound in (low, high)]
        step, crafted = self.eps_step or 2 * self.eps / self.max_iter, []
        # Only the plain attention kernel has a second derivative.
        with (
            network.evaluating(),
            torch.enable_grad(),
            sdpa_kernel(SDPBackend.MATH),
            seeded(int(rng.integers(2**31)), network.device),
        ):
            at_once = self._batches_at_once(network, rows, labels)
            self.engine = "stacked" if at_once > 1 else "one by one"
            for span, batches in self._groups(count, at_once):
                targets = [self._target_gradient(network, rng) for _ in range(batches)]
                ascent = SignAscent(rows[span], box[0][span], box[1][span], step, self.decay)
                ascent.climb(self._direction(network, labels[span], targets), self.max_iter)
                crafted.append(ascent.result())
                progress(span.stop / count)
        return chosen, np.concatenate(crafted)

    def _target_gradient(self, network: Network, rng: np.random.Generator) -> list[Tensor]:
        """The unit gradient of random target rows under random wrong labels, as the model sees them in prediction."""
        x_target, y_target = self.target
        drawn = rng.choice(len(x_target), min(self.target_batch_size, len(x_target)), replace=False)
        rows, wrong = to_tensors(network, x_target[drawn], other_labels(y_target[drawn], network, rng))
        rows = Steps(self.estimator).for_prediction(rows)
        return to_unit_length(weight_gradient(network, rows, wrong), self.cosine)

    def _direction(self, network: Network, y: Tensor, targets: list[list[Tensor]]) -> Callable[[Tensor], Tensor]:
        """The cosine's gradient for equal batches, one a target, through the preprocessing that training applies."""
        steps, count = Steps(self.estimator), len(targets)
        stacked = [torch.stack(parts) for parts in zip(*targets, strict=True)] if count > 1 else None

        def direction(x: Tensor) -> Tensor:
            x = x.detach().requires_grad_()
            batches = [steps.for_training(network, *pair) for pair in zip(x.chunk(count), y.chunk(count), strict=True)]
            seen, labels = (torch.stack(part) for part in zip(*batches, strict=True))
            if stacked is None:
                slopes = alignment_gradient(network, seen[0], labels[0], targets[0], self.cosine)[None]
            else:
                slopes = stacked_alignment_gradients(network, seen.detach(), labels, stacked, self.cosine)
            return torch.autograd.grad(seen, x, slopes)[0]

        return direction

    def _batches_at_once(self, network: Network, x: Tensor, y: Tensor) -> int:
        weight_values = sum(map(torch.numel, network.weights.values()))
        fitting = _GPU_VALUES_AT_ONCE // max(weight_values, _ROW_COPIES * x[: self.batch_size].numel())
        wanted = self.batches_at_once or (1 if network.device.type == "cpu" else max(1, fitting))
        if wanted == 1 or len(x) < 2 * self.batch_size:
            return 1
        aim = [torch.ones_like(weight)[None] for weight in network.weights.values()]
        trial = partial(stacked_alignment_gradients, network, x[None, :2], y[None, :2], aim, self.cosine)
        return wanted if can_vectorise("Batches of poison", trial) else 1

    def _groups(self, nb_rows: int, at_once: int) -> Iterator[tuple[slice, int]]:
        """Spans of rows that are crafted together, each with the number of equal batches in it."""
        sizes = [min(self.batch_size, nb_rows - start) for start in range(0, nb_rows, self.batch_size)]
        start = 0
        for (_, size), group in groupby(enumerate(sizes), key=lambda batch: (batch[0] // at_once, batch[1])):
            count = len(list(group))
            yield slice(start, start + count * size), count
            start += count * size
