"""An attack that trains its own copy of the victim on the coming task, and aims along that rehearsal.

Train two copies on the same batches, one of them with a few relabelled target rows mixed in. The difference between
them is the way that the learner, penalty and optimiser included, would most readily forget. Rows that the second copy
fits better than the first pull the victim the same way, under their true labels.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import CleanLabelAttack, Proposal, random_rows
from art_cl.attacks.relabelling import RELABELLINGS, confusions
from art_cl.attacks.stand_in import ROWS_AT_ONCE, Labelled, StandIn, class_of, margins
from art_cl.errors import InputError, check_count, check_number
from art_cl.estimators.preprocessing import to_tensor, to_tensors
from art_cl.progress import Tick
from art_cl.seeds import seeded

_ROUNDS, _STEPS_A_ROUND, _DECAY = 6, 4, 0.9
_SHORTLIST = 3  # times the budget's rows
_SAMPLED_ROWS = 8000
_LEAST_STEPS = 2 * _ROUNDS
# With many more relabelled rows the second copy forgets in ways that small changes to the task cannot follow.
_NUDGE_ROWS, _MOST_NUDGE_SHARE = 400, 0.1


@dataclass(frozen=True)
class Stage:
    """What rehearsals share. `start` stands where the victim does, and `halfway` has had half of `steps`."""

    task: Labelled
    target: Labelled
    start: StandIn
    halfway: StandIn
    steps: int


class RehearsalAttack(CleanLabelAttack):
    """Picks the rows with most leverage, and aims them at one relabelling of the target task along a rehearsal.

    Use one attack object for all later tasks: it then carries its estimate of the learner's memory from each to the
    next, as the victim does. An estimate made afresh, at weights that have left the target task, is far off.

    :param x_target: training rows of the task to be forgotten, or `recover_rows`' stand-ins for them.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of rows to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param victim_batch_size: the batch size with which the victim will learn the task.
    :param victim_epochs: its epochs.
    :param speedup: a rehearsal takes this many times fewer steps, and under Adam as many times longer ones.
    :param read_importances: let the attacker read what the learner and the optimiser have stored. By default it
        knows only their kinds and settings, and estimates the rest from the target rows.
    :param seed: fixes the rehearsal; by default it is drawn from `np.random`.
    """

    attack_params: ClassVar[list[str]] = [
        *CleanLabelAttack.attack_params,
        *("x_target", "y_target", "victim_batch_size", "victim_epochs", "speedup", "read_importances"),
    ]

    def __init__(
        self,
        classifier: PyTorchClassifier,
        x_target: np.ndarray,
        y_target: np.ndarray,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        victim_batch_size: int = 128,
        victim_epochs: int = 10,
        speedup: float = 4.0,
        read_importances: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(classifier, percent_poison, eps, seed)
        self.x_target = x_target
        self.y_target = y_target
        self.victim_batch_size = victim_batch_size
        self.victim_epochs = victim_epochs
        self.speedup = speedup
        self.read_importances = read_importances
        self._poisoned: dict[int, tuple[StandIn, Labelled]] = {}  # by the number of tasks that came before
        self._check_params()

    def _check_params(self) -> None:
        super()._check_params()
        check_count("victim_batch_size", self.victim_batch_size)
        check_count("victim_epochs", self.victim_epochs)
        check_number("speedup", self.speedup)
        if self.estimator.optimizer is None:
            raise InputError("A rehearsing attack trains a copy of the classifier, so that needs an optimizer.")
        self._target = self._checked(self.x_target, self.y_target, "_target")

    def _propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        with torch.enable_grad(), seeded(new_seed(rng), self.estimator.device):
            stage = self._set_stage(x, y, rng)
            proposal = self._propose_on(stage, x, y, count, rng, progress)
        seen = stage.start.tasks_seen
        self._poisoned = {number: kept for number, kept in self._poisoned.items() if number == seen - 1}
        self._poisoned[seen] = stage.start, with_poison(stage.task, proposal)
        return proposal

    def _propose_on(
        self, stage: Stage, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick
    ) -> Proposal:
        return self._rehearse(stage, "nearest-class", "leverage", count, rng, progress)

    def _set_stage(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Stage:
        victim_steps = self.victim_epochs * max(1, len(x) // self.victim_batch_size)
        steps = max(round(victim_steps / self.speedup), min(victim_steps, _LEAST_STEPS))
        start = StandIn.of(self.estimator, self.victim_batch_size, victim_steps / steps)
        task, target = to_tensors(start.network, x, y), to_tensors(start.network, *self._target)
        if not self.read_importances:
            earlier, last_task = self._poisoned.get(start.tasks_seen - 1, (None, target))
            start.estimate_memory(last_task, steps, new_seed(rng), earlier)
        halfway = start.copy()
        halfway.learn(task, max(1, steps // 2), new_seed(rng))
        return Stage(task, sample(target, rng), start, halfway, steps)

    def _rehearse(
        self, stage: Stage, relabelling: str, rows: str, count: int, rng: np.random.Generator, progress: Tick
    ) -> Proposal:
        (x, y), (x_target, y_target), plain = stage.task, stage.target, stage.halfway.copy()
        own = class_of(y_target)
        relabelled = x_target, RELABELLINGS[relabelling](confusions(plain.logits(x_target), own))[own]
        if rows == "random":
            chosen = torch.as_tensor(random_rows(len(x), count, rng), device=x.device)
        else:  # rows that are hard to learn keep pulling on the weights to the end
            chosen = margins(plain.logits(x), y).argsort(stable=True)[: _SHORTLIST * count]
        low, high = (to_tensor(bound, x.device, x.dtype) for bound in self._box(x[chosen].cpu().numpy()))
        ascent, poisoned = SignAscent(x[chosen], low, high, self.eps / 2, _DECAY), x.clone()
        steps = max(1, stage.steps // _ROUNDS)
        nudge = max(1, round(min(_NUDGE_ROWS / steps, _MOST_NUDGE_SHARE * plain.batch_size)))
        for done in range(1, _ROUNDS + 1):
            nudged, seed = plain.copy(), new_seed(rng)
            plain.learn((poisoned, y), steps, seed)
            nudged.learn((poisoned, y), steps, seed, relabelled, nudge)
            with plain.network.evaluating():
                ascent.climb(partial(_gain_gradient, plain, nudged, y[chosen]), _STEPS_A_ROUND)
                if len(chosen) > count:
                    best = _leverage(plain, nudged, ascent.rows, y[chosen]).topk(count).indices
                    ascent.keep(best)
                    chosen = chosen[best]
            poisoned[chosen] = ascent.rows
            progress(done / _ROUNDS)
        return chosen.cpu().numpy(), ascent.result()


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def with_poison(task: Labelled, proposal: Proposal) -> Labelled:
    (x, y), (indices, rows) = task, proposal
    return x.index_copy(0, torch.as_tensor(indices, device=x.device), to_tensor(rows, x.device, x.dtype)), y


def sample(rows: Labelled, rng: np.random.Generator) -> Labelled:
    drawn = torch.as_tensor(random_rows(len(rows[0]), _SAMPLED_ROWS, rng), device=rows[0].device)
    return rows[0][drawn], rows[1][drawn]


def _gain_gradient(plain: StandIn, nudged: StandIn, y: Tensor, x: Tensor) -> Tensor:
    def of_batch(rows: Tensor, labels: Tensor) -> Tensor:
        rows = rows.detach().requires_grad_()
        return torch.autograd.grad(plain.margin_gain(nudged, rows, labels).sum(), rows)[0]

    return torch.cat(list(map(of_batch, x.split(ROWS_AT_ONCE), y.split(ROWS_AT_ONCE))))


def _leverage(plain: StandIn, nudged: StandIn, x: Tensor, y: Tensor) -> Tensor:
    """How much each row's loss would fall if the victim forgot."""
    before, after = (torch.nn.functional.softplus(-margins(one.logits(x), y)) for one in (plain, nudged))
    return before - after
