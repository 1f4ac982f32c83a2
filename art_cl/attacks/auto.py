"""Try several attacks on a rehearsal and submit the best, in the spirit of AutoAttack (Croce and Hein, 2020)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from art_cl.attacks.base import Proposal
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.rehearsal import RehearsalAttack, Stage, new_seed, sample, with_poison
from art_cl.attacks.stand_in import Labelled
from art_cl.progress import Meter, Tick

SPARED = 0.03
_MATCHING_STEPS = 10


class Trial(NamedTuple):
    """The accuracy that one attack took, in rehearsal, from the target task and from the poisoned one."""

    attack: str
    damage: float
    harm: float


class AutoPoisoningAttack(RehearsalAttack):
    """Submits the most damaging of a few attacks among those that cost the poisoned task at most 3 points.

    Takes `RehearsalAttack`'s arguments. Afterwards `trials` holds what it tried and `chosen` what it submitted.
    """

    trials: tuple[Trial, ...] = ()
    chosen: Trial | None = None

    def _propose_on(
        self, stage: Stage, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick
    ) -> Proposal:
        rehearse = partial(self._rehearse, stage)
        score = partial(_score, stage, sample(stage.task, rng), new_seed(rng))
        clean, meter = score(None), Meter(lambda _, share: progress(share), 3)
        proposals: dict[Trial, Proposal] = {}

        def attempt(name: str, craft: Callable[[int, np.random.Generator, Tick], Proposal]) -> bool:
            proposal = craft(count, rng, meter.begin(name, 1))
            trial = Trial(name, *(before - after for before, after in zip(clean, score(proposal), strict=True)))
            proposals[trial] = proposal
            return trial.harm <= SPARED

        attempt("gradient-matching", partial(self._published(stage)._propose, x, y))
        spared = [attempt(name, partial(rehearse, name, "leverage")) for name in ("nearest-class", "one-class")]
        if not any(spared):
            attempt("nearest-class on random rows", partial(rehearse, "nearest-class", "random"))
        self.trials = tuple(proposals)
        self.chosen = best_trial(self.trials)
        return proposals[self.chosen]

    def _published(self, stage: Stage) -> TaskTargetedPoisoningAttack:
        precision = "bfloat16" if stage.start.network.bfloat16 else "float32"
        return TaskTargetedPoisoningAttack(
            self.estimator, *self._target, eps=self.eps, max_iter=_MATCHING_STEPS, precision=precision
        )


def best_trial(trials: tuple[Trial, ...]) -> Trial:
    """The most damaging that spares the poisoned task; if none does, the least harmful."""
    return max(trials, key=lambda trial: (-max(trial.harm, SPARED), trial.damage))


def _score(stage: Stage, current: Labelled, seed: int, proposal: Proposal | None) -> tuple[float, float]:
    """Accuracy on the target's rows and on the task's clean ones, after a rehearsal with batches fixed by `seed`."""
    learner = stage.start.copy()
    learner.learn(stage.task if proposal is None else with_poison(stage.task, proposal), stage.steps, seed)
    return learner.accuracy(stage.target), learner.accuracy(current)
