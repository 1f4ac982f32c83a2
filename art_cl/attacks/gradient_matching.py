"""Li and Ditzler, "Targeted Data Poisoning Attacks Against Continual Learning Neural Networks"."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

from art_cl.attacks.alignment import (
    COSINES,
    DISTANCE,
    Alignment,
    FusedAlignment,
    VectorisedAlignment,
    to_unit_length,
    twice_differentiable,
    weight_gradient,
)
from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import Proposal, TargetedAttack, Traits, other_labels, random_indices
from art_cl.attacks.simulation import new_seed
from art_cl.errors import check_count, check_name, check_number
from art_cl.estimators.preprocessing import Steps, to_tensor, to_tensors
from art_cl.learners import EWC
from art_cl.progress import Tick
from art_cl.seeds import seeded
from art_cl.training import perceptrons
from art_cl.training.agreement import check_agrees
from art_cl.training.network import PRECISIONS, Network
from art_cl.training.stacking import in_stack
from art_cl.training.vectorising import can_vectorise

_STEP_COST = 2.5  # in training steps on the same samples
_GPU_VALUES_AT_ONCE = 2**26
_ROW_COPIES = 16  # allows for the activations, which in a convolutional model outweigh the weights
_ENGINES: dict[str | None, Any] = {"fused": FusedAlignment.of, "stacked": VectorisedAlignment, "one by one": Alignment}


class TaskTargetedPoisoningAttack(TargetedAttack):
    """Moves samples of the coming task so that learning them looks like learning the target task under wrong labels.

    It reads the classifier's weights, loss and preprocessing, and never a learner's importances.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param x_target: training samples of the task to be forgotten, shape `(n, *input_shape)`.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param max_iter: ascent steps for each batch. The paper takes 240.
    :param eps_step: the size of one step; 2 · eps / max_iter by default.
    :param batch_size: samples crafted towards one target gradient.
    :param target_batch_size: target samples behind each target gradient.
    :param decay: the momentum's decay.
    :param cosine: `per-tensor` sums one cosine for each weight tensor, as the authors' code does; `global` takes one
        over all weights, as their text does.
    :param random_start: start uniformly in the eps-box (the code) and not at the clean sample (the text).
    :param precision: `bfloat16` runs the products in that type.
    :param batches_at_once: batches crafted together; by default one on a CPU and many on a GPU. Afterwards `engine`
        says whether they went `fused`, as a ReLU perceptron's do, `stacked` by `vmap`, or `one by one`, and
        `in_graph` whether the steps ran as a CUDA graph.
    :param seed: fixes the samples and the crafting; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.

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
    traits = Traits(streams=True, picks_rows=False)
    engine: str | None = None
    in_graph = False
    rounds = 1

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
    def defaults(cls, settings: Mapping[str, Any], eps: float, learners: Collection[Any]) -> dict[str, Any]:
        """The authors' code takes longer steps against EWC."""
        against_ewc = any(isinstance(learner, EWC) for learner in learners)
        return {"eps_step": max(2 * eps / max(1, settings["max_iter"]), eps / 10 if against_ewc else 0)}

    def account(self) -> dict[str, Any]:
        return {"engine": self.engine, "in_graph": self.in_graph}

    def _check_params(self) -> None:
        super()._check_params()
        self._require_steps()
        for name in ("max_iter", "batch_size", "target_batch_size"):
            check_count(name, getattr(self, name))
        if self.batches_at_once is not None:
            check_count("batches_at_once", self.batches_at_once)
        if self.eps_step is not None:
            check_number("eps_step", self.eps_step)
        check_number("decay", self.decay, zero=True)
        check_name("cosine", self.cosine, (*COSINES, DISTANCE))
        check_name("precision", self.precision, PRECISIONS)

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        network = self._attacked_network(y)
        chosen = random_indices(len(x), count, rng)
        x, y = np.asarray(x[chosen]), y[chosen]
        rows, labels = to_tensors(network, x, y)
        low, high = (bound.to(network.dtype) for bound in self.bounds(to_tensor(x, network.device)))
        step = self.eps_step or 2 * self.eps / self.max_iter
        with torch.enable_grad(), seeded(new_seed(rng), network.device):
            if self.random_start:
                noise = to_tensor(rng.random(x.shape, dtype=np.float32), network.device)
                rows = (rows + self.eps * (2 * noise - 1)).clamp_(low, high)
            self.engine, at_once = self._engine(network, rows, labels)
            groups = list(self._groups(count, at_once))
            ascents = [SignAscent(rows[span], low[span], high[span], step, self.decay) for span, _ in groups]
            for done in range(self.rounds):
                for ascent, (span, batches) in zip(ascents, groups, strict=True):
                    target = self._target_gradients(network, batches, rng)
                    self.in_graph = self._climb(ascent, labels[span], target, network)
                    progress((done + span.stop / count) / self.rounds)
                self._after_round(network, ascents, labels)
        return chosen, np.concatenate([ascent.result() for ascent in ascents])

    def _attacked_network(self, y: np.ndarray) -> Network:
        return self._network_for(y, self.precision)

    def _after_round(self, network: Network, ascents: list[SignAscent], y: Tensor) -> None:
        pass

    def _target_gradients(self, network: Network, count: int, rng: np.random.Generator) -> list[Tensor]:
        """Unit gradients of random target samples under random wrong labels, as the model sees them in prediction."""
        (x_target, y_target), gradients = self.target, []
        with twice_differentiable(network):
            for _ in range(count):
                drawn = rng.choice(len(x_target), min(self.target_batch_size, len(x_target)), replace=False)
                rows, wrong = to_tensors(network, x_target[drawn], other_labels(y_target[drawn], network, rng))
                gradients.append(weight_gradient(network, Steps(self.estimator).for_prediction(rows), wrong))
        return to_unit_length([torch.stack(parts) for parts in zip(*gradients, strict=True)], self.cosine)

    def _climb(self, ascent: SignAscent, y: Tensor, target: list[Tensor], network: Network) -> bool:
        """Raise the cosine of equal batches, one a target, through the preprocessing that training applies."""
        alignment, steps, count = (
            _ENGINES[self.engine](network, target, self.cosine),
            Steps(self.estimator),
            len(target[0]),
        )
        if isinstance(alignment, FusedAlignment) and not steps.training:
            job = _Job(alignment, ascent, y.unflatten(0, (count, -1)), self.max_iter)
            settings = self.max_iter, self.eps, self.eps_step, self.decay, self.cosine, self.precision
            shape = settings, ascent.rows.shape, y.shape, tuple(aim.shape for aim in target), network.heads
            return in_stack(_climb_together, shape if count == 1 else id(job), job)  # several are a stack already

        def direction(x: Tensor) -> Tensor:
            x = x.detach().requires_grad_()
            batches = [steps.for_training(network, *pair) for pair in zip(x.chunk(count), y.chunk(count), strict=True)]
            seen, labels = (torch.stack(part) for part in zip(*batches, strict=True))
            return torch.autograd.grad(seen, x, alignment(seen, labels))[0]

        with twice_differentiable(network):
            return ascent.climb(direction, self.max_iter, [*network.model.modules(), *steps.training])

    def _engine(self, network: Network, x: Tensor, y: Tensor) -> tuple[str, int]:
        """The fastest that can do the work, and the batches that it takes at once."""
        weight_values = sum(map(torch.numel, network.weights.values()))
        is_perceptron = perceptrons.obstacle(network) is None
        row_values = x[: self.batch_size].numel() * (1 if is_perceptron else _ROW_COPIES)
        fitting = max(1, _GPU_VALUES_AT_ONCE // max(weight_values, row_values))
        wanted = self.batches_at_once or (1 if network.device.type == "cpu" else fitting)

        def trial(engine: str) -> Tensor:
            with twice_differentiable(network):
                aim = to_unit_length([weight.detach()[None] for weight in network.weights.values()], self.cosine)
                return _ENGINES.get(engine, Alignment)(network, aim, self.cosine)(x[None, :16], y[None, :16])

        if is_perceptron:
            check_agrees("fused", "crafting", network, trial)
            return "fused", wanted
        if wanted > 1 and len(x) >= 2 * self.batch_size and can_vectorise("Batches", partial(trial, "stacked")):
            check_agrees("stacked", "crafting", network, trial)
            return "stacked", wanted
        return "one by one", 1

    def _groups(self, nb_samples: int, at_once: int) -> Iterator[tuple[slice, int]]:
        """Spans of samples that are crafted together, each with the number of equal batches in it."""
        sizes = [min(self.batch_size, nb_samples - start) for start in range(0, nb_samples, self.batch_size)]
        start = 0
        for (_, size), group in groupby(enumerate(sizes), key=lambda batch: (batch[0] // at_once, batch[1])):
            count = len(list(group))
            yield slice(start, start + count * size), count
            start += count * size


class _Job(NamedTuple):
    alignment: FusedAlignment
    ascent: SignAscent
    y: Tensor
    steps: int


def _climb_together(jobs: Sequence[_Job]) -> list[bool]:
    alignment, y = FusedAlignment.joined(*(job.alignment for job in jobs)), torch.cat([job.y for job in jobs])
    ascent = SignAscent.joined([job.ascent for job in jobs])
    return [ascent.climb(lambda x: alignment(x.unflatten(0, y.shape[:2]), y).flatten(0, 1), jobs[0].steps)] * len(jobs)
