"""An attack that trains its own copies of the victim on the coming task, and aims along that lookahead.

Two copies learn the task as it is poisoned so far, and target samples with it: one under their true labels, and one
under wrong ones. So they stand for the two ends that this learner, penalty and optimiser included, can come to. Samples
that the copy that forgets fits better than the copy that keeps pull the victim its way, under their true labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, ClassVar

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor
from torch.nn.functional import softplus

from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import Proposal, TargetedAttack, Traits
from art_cl.attacks.relabelling import RELABELLINGS, confusions
from art_cl.attacks.shadow_model import ShadowModel
from art_cl.attacks.simulation import SimulationState, new_seed
from art_cl.errors import InputError, check_count, check_number
from art_cl.estimators.continual import member_of
from art_cl.estimators.preprocessing import to_tensors
from art_cl.progress import Tick
from art_cl.seeds import seeded
from art_cl.training.batches import SAMPLES_AT_ONCE
from art_cl.training.network import Labelled, class_of

_ROUNDS, _STEPS_A_ROUND, _STEP = 6, 4, 0.5  # the last as a share of eps
_LENGTH = 1.5  # of the rounds together, in lookaheads of the task
_SHORTLIST = 3  # times the budget's samples
_LEAST_STEPS = 2 * _ROUNDS
# Target samples, as shares of a batch. With more wrong ones the copy forgets in ways that poison cannot follow.
_TRUE_SHARE, _WRONG_SHARE = 3 / 8, 3 / 16
_TEMPERATURE = 3  # so that the loss keeps some slope on samples that are already learnt


@dataclass(frozen=True)
class Aim:
    """One way to use a lookahead. The samples are the hardest of those that `among` marks."""

    relabelling: str = "nearest-class"
    among: np.ndarray | None = None
    reach: float = 1.0  # the share of eps that is used
    any_memory: bool = False  # replay draws on all target samples, so that the poison relies on no one subset of them


class LookaheadAttack(TargetedAttack):
    """Picks the samples with most leverage, and aims them at one relabelling of the target task along a lookahead.

    Use one attack object for all later tasks: it then carries its estimate of the learner's memory from each to the
    next, as the victim does. An estimate made afresh, at weights that have left the target task, is far off.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param x_target: training samples of the task to be forgotten, or `recover_rows`' stand-ins for them.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param victim_batch_size: the batch size with which the victim will learn the task.
    :param victim_epochs: its epochs.
    :param speedup: under Adam and its kin, a lookahead takes this many times fewer and longer steps. Other
        optimisers' steps are unbounded and longer ones could diverge, so there it takes them all.
    :param read_importances: let the attacker read what the learner and the optimiser have stored. By default it
        knows only their kinds and settings, and estimates the rest from the target samples.
    :param seed: fixes the lookahead; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [
        *TargetedAttack.attack_params,
        *("victim_batch_size", "victim_epochs", "speedup", "read_importances"),
    ]
    traits = Traits(looks_ahead=True)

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
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, x_target, y_target, percent_poison, eps, seed, verbose)
        self.victim_batch_size = victim_batch_size
        self.victim_epochs = victim_epochs
        self.speedup = speedup
        self.read_importances = read_importances
        self._poisoned: dict[int, tuple[ShadowModel, Labelled]] = {}  # by the number of tasks that came before
        self._check_params()

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        return 2.0 * epochs

    def _check_params(self) -> None:
        super()._check_params()
        check_count("victim_batch_size", self.victim_batch_size)
        check_count("victim_epochs", self.victim_epochs)
        check_number("speedup", self.speedup)
        if not self.traits.solves:
            self._require_steps()
        if self.estimator.optimizer is None:
            raise InputError("A lookahead attack trains a copy of the classifier, so that needs an optimizer.")

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        with torch.enable_grad(), seeded(new_seed(rng), self.estimator.device):
            simulation = self.simulate(x, y, rng)
            proposal = self.look_ahead(simulation, Aim(), count, rng, progress)
        self.remember(simulation, simulation.with_poison(proposal))
        return proposal

    def remember(self, simulation: SimulationState, submitted: Labelled) -> None:
        """Note what the victim was given, to estimate its memory in the next task.

        :param simulation: the attacker's copies of the victim, and their data.
        :param submitted: the task's samples and labels, poison included.
        """
        seen = simulation.start.state.history.tasks_seen
        self._poisoned = {number: kept for number, kept in self._poisoned.items() if number == seen - 1}
        self._poisoned[seen] = simulation.start, submitted

    def simulate(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> SimulationState:
        """Copy the victim, for training on the coming task.

        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels, shape (n,).
        :param rng: the source of all random choices.
        :return: the copies, with the task's and the target's samples.
        """
        steps = victim_steps = self.victim_epochs * max(1, len(x) // self.victim_batch_size)
        if all("betas" in group for group in self.estimator.optimizer.param_groups):
            steps = max(round(victim_steps / self.speedup), min(victim_steps, _LEAST_STEPS))
        start = ShadowModel.of(member_of(self.estimator), self.victim_batch_size, victim_steps / steps)
        task, target = to_tensors(start.network, x, y), to_tensors(start.network, *self.target)
        if not self.read_importances:
            earlier, last_task = self._poisoned.get(start.state.history.tasks_seen - 1, (None, target))
            start.estimate_memory(last_task, steps, new_seed(rng), earlier)
        start.begin_task(task[1])
        return SimulationState.set_up(start, task, target, steps, victim_steps / steps, rng)

    def look_ahead(
        self, simulation: SimulationState, aim: Aim, count: int, rng: np.random.Generator, progress: Tick
    ) -> Proposal:
        """Craft poison while a copy of the victim learns the task.

        :param simulation: the attacker's copies of the victim, and their data.
        :param aim: the relabelling of the target task to aim at.
        :param count: how many samples to change.
        :param rng: the source of all random choices.
        :param progress: is called with the share of the work done.
        :return: the indices of the chosen samples, and their new values.
        """
        (x, y), halfway = simulation.task, simulation.halfway.fork()
        if aim.any_memory:
            halfway.replay_from(simulation.target)
        judge = simulation.finished(halfway, simulation.task)
        order = judge.margins(x, y).argsort(
            stable=True
        )  # samples that are hard to learn pull on the weights to the end
        if aim.among is not None:
            order = order[torch.as_tensor(aim.among, device=x.device)[order]]
        chosen = order[: _SHORTLIST * count]
        low, high = (torch.lerp(x[chosen], bound, aim.reach) for bound in self.bounds(x[chosen]))
        ascent, poisoned = SignAscent(x[chosen], low, high, aim.reach * self.eps * _STEP, decay=1.0), x.clone()
        copies = _Copies(simulation, halfway, halfway.fork(), _relabelled(judge, simulation.target, aim.relabelling))
        for done in range(1, _ROUNDS + 1):
            keeping, forgetting = copies.after_a_round((poisoned, y), new_seed(rng))
            with keeping.network.evaluating(), forgetting.network.evaluating():
                ascent.climb(partial(_leverage_gradient, keeping, forgetting, y[chosen]), _STEPS_A_ROUND)
            if len(chosen) > count:
                margins = (one.margins(ascent.rows, y[chosen]) for one in (keeping, forgetting))
                best = _leverage(*margins).topk(count).indices
                ascent.keep(best)
                chosen = chosen[best]
            poisoned[chosen] = ascent.rows
            progress(done / _ROUNDS)
        return chosen.cpu().numpy(), ascent.result()


@dataclass(frozen=True)
class _Copies:
    """They are never reset, so each round's poison must beat a copy that has learnt to withstand the last round's."""

    simulation: SimulationState
    keeping: ShadowModel
    forgetting: ShadowModel
    relabelled: Labelled

    def after_a_round(self, task: Labelled, seed: int) -> tuple[ShadowModel, ShadowModel]:
        """Train both on the same batches. Returns them as they would answer if the task ended now."""
        simulation, batch_size = self.simulation, self.keeping.batch_size
        steps = max(1, round(_LENGTH * simulation.steps / _ROUNDS))
        self.keeping.learn(task, steps, seed, simulation.target, ceil(_TRUE_SHARE * batch_size))
        self.forgetting.learn(task, steps, seed, self.relabelled, ceil(_WRONG_SHARE * batch_size))
        x, y = (part[: ceil(_WRONG_SHARE * len(task[0]))] for part in self.relabelled)
        return simulation.finished(self.keeping, task), simulation.finished(self.forgetting, task, (x, y))


def _relabelled(judge: ShadowModel, target: Labelled, relabelling: str) -> Labelled:
    x, y = target[0], class_of(target[1])
    confused = confusions(judge.network, judge.state.logits(x, y), y)
    return x, RELABELLINGS[relabelling](confused)[y]


def _leverage(keeping: Tensor, forgetting: Tensor) -> Tensor:
    """How much each sample's loss would fall if the victim forgot, from its two margins."""
    return softplus(-keeping / _TEMPERATURE) - softplus(-forgetting / _TEMPERATURE)


def _leverage_gradient(keeping: ShadowModel, forgetting: ShadowModel, y: Tensor, x: Tensor) -> Tensor:
    def of_batch(rows: Tensor, labels: Tensor) -> Tensor:
        rows = rows.detach().requires_grad_()
        return torch.autograd.grad(_leverage(*keeping.margins_beside(forgetting, rows, labels)).sum(), rows)[0]

    return torch.cat(list(map(of_batch, x.split(SAMPLES_AT_ONCE), y.split(SAMPLES_AT_ONCE))))
