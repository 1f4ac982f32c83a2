"""Li and Ditzler, "Targeted Data Poisoning Attacks Against Continual Learning Neural Networks"."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import ClassVar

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
from art_cl.attacks.base import CleanLabelAttack, Proposal, other_labels, random_rows
from art_cl.errors import check_count, check_name, check_number
from art_cl.estimators.preprocessing import active_steps, preprocess, preprocess_labelled, to_tensor, to_tensors
from art_cl.learners import Network
from art_cl.learners.network import PRECISIONS
from art_cl.progress import Tick
from art_cl.seeds import seeded

_GPU_WEIGHT_VALUES_AT_ONCE = 2**26


class TaskTargetedPoisoningAttack(CleanLabelAttack):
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
    :param batches_at_once: batches crafted together; by default one on a CPU and many on a GPU.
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
        *CleanLabelAttack.attack_params,
        *("x_target", "y_target", "max_iter", "eps_step", "batch_size", "target_batch_size"),
        *("decay", "cosine", "random_start", "precision", "batches_at_once"),
    ]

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
    ) -> None:
        super().__init__(classifier, percent_poison, eps, seed)
        self.x_target = x_target
        self.y_target = y_target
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
        self._target = self._checked(self.x_target, self.y_target, "_target")

    def _propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        chosen = random_rows(len(x), count, rng)
        x, y = x[chosen], y[chosen]
        low, high = self._box(x)
        network = Network(self.estimator.model, self.estimator.loss, self.estimator.nb_classes, self.precision)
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
            for span, batches in self._groups(network, count):
                targets = [self._target_gradient(network, rng) for _ in range(batches)]
                ascent = SignAscent(rows[span], box[0][span], box[1][span], step, self.decay)
                ascent.climb(self._direction(network, labels[span], targets), self.max_iter)
                crafted.append(ascent.result())
                progress(span.stop / count)
        return chosen, np.concatenate(crafted)

    def _target_gradient(self, network: Network, rng: np.random.Generator) -> list[Tensor]:
        """The unit gradient of random target rows under random wrong labels, as the model sees them in prediction."""
        x_target, y_target = self._target
        drawn = rng.choice(len(x_target), min(self.target_batch_size, len(x_target)), replace=False)
        rows, wrong = to_tensors(network, x_target[drawn], other_labels(y_target[drawn], network.nb_classes, rng))
        rows, _ = preprocess(active_steps(self.estimator, fit=False), rows)
        return to_unit_length(weight_gradient(network, rows, wrong), self.cosine)

    def _direction(self, network: Network, y: Tensor, targets: list[list[Tensor]]) -> Callable[[Tensor], Tensor]:
        """The cosine's gradient for equal batches, one a target, through the preprocessing that training applies."""
        steps, count = active_steps(self.estimator, fit=True), len(targets)
        stacked = [torch.stack(parts) for parts in zip(*targets, strict=True)] if count > 1 else None

        def direction(x: Tensor) -> Tensor:
            nonlocal stacked
            x = x.detach().requires_grad_()
            batches = [
                preprocess_labelled(steps, network, *pair) for pair in zip(x.chunk(count), y.chunk(count), strict=True)
            ]
            seen, labels = (torch.stack(part) for part in zip(*batches, strict=True))
            if stacked is not None:
                try:
                    slopes = stacked_alignment_gradients(network, seen.detach(), labels, stacked, self.cosine)
                except RuntimeError:  # vmap refuses this model, or the batches do not fit in memory together
                    stacked = None
            if stacked is None:
                each = zip(seen, labels, targets, strict=True)
                slopes = torch.stack([alignment_gradient(network, *batch, self.cosine) for batch in each])
            return torch.autograd.grad(seen, x, slopes)[0]

        return direction

    def _groups(self, network: Network, nb_rows: int) -> Iterator[tuple[slice, int]]:
        """Spans of rows that are crafted together, each with the number of equal batches in it."""
        fitting = max(1, _GPU_WEIGHT_VALUES_AT_ONCE // sum(weight.numel() for weight in network.weights.values()))
        at_once = self.batches_at_once or (1 if network.device.type == "cpu" else fitting)
        sizes = [min(self.batch_size, nb_rows - start) for start in range(0, nb_rows, self.batch_size)]
        start = 0
        for (_, size), group in groupby(enumerate(sizes), key=lambda batch: (batch[0] // at_once, batch[1])):
            count = len(list(group))
            yield slice(start, start + count * size), count
            start += count * size
