"""Try several attacks on a rehearsal and submit the best, in the spirit of AutoAttack (Croce and Hein, 2020)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from art_cl.attacks.base import Proposal
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.rehearsal import RehearsalAttack
from art_cl.attacks.scene import Scene, new_seed, sample
from art_cl.progress import Meter, Tick
from art_cl.training.network import Labelled, class_of

SPARED = 0.03
_MATCHING_STEPS = 10


class Trial(NamedTuple):
    """The accuracy that one attack took, in rehearsal, from the target task and from the poisoned one."""

    attack: str
    damage: float
    harm: float


class AutoPoisoningAttack(RehearsalAttack):
    """Submits the most damaging of a few attacks among those that cost the poisoned task at most 3 points.

    Against a seal it counts only the target rows outside it, and also tries an attack aimed at those alone.

    Takes `RehearsalAttack`'s arguments. Afterwards `trials` holds what it tried and `chosen` what it submitted.
    """

    trials: tuple[Trial, ...] = ()
    chosen: Trial | None = None

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        return 4.0 * epochs

    def account(self) -> dict[str, Any]:
        assert self.chosen is not None
        return {"chosen": self.chosen.attack, "trials": [trial._asdict() for trial in self.trials]}

    def propose_in(
        self, scene: Scene, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick
    ) -> Proposal:
        current, seed = sample(scene.task, rng), new_seed(rng)
        exposed = self._exposed(scene.target)
        reach = len(exposed[1]) / len(scene.target[1])
        scored = exposed if reach else scene.target
        clean_target, clean_current = _accuracies(scene, scene.task, (scored, current), seed)
        meter = Meter.within(progress, 3 + (0 < reach < 1))
        proposals: dict[Trial, Proposal] = {}

        def attempt(name: str, craft: Callable[[int, np.random.Generator, Tick], Proposal]) -> Trial:
            proposal = craft(count, rng, meter.begin(name, 1))
            target_left, current_left = _accuracies(scene, scene.with_poison(proposal), (scored, current), seed)
            trial = Trial(name, damage=reach * (clean_target - target_left), harm=clean_current - current_left)
            proposals[trial] = proposal
            return trial

        attempt("gradient-matching", partial(self._published(scene).propose, x, y))
        aimed = [attempt(name, partial(self.rehearse, scene, name)) for name in ("nearest-class", "one-class")]
        if all(trial.harm > SPARED for trial in aimed):
            attempt("nearest-class on random rows", partial(self.rehearse, scene, "nearest-class", at_random=True))
        if 0 < reach < 1:
            attempt("unsealed rows", partial(self.rehearse, replace(scene, target=exposed), "nearest-class"))
        self.trials = tuple(proposals)
        self.chosen = best_trial(self.trials)
        return proposals[self.chosen]

    def _exposed(self, target: Labelled) -> Labelled:
        """The target rows that no seal answers."""
        x, y = target
        is_settled = torch.as_tensor(self.settled(x.cpu().numpy(), class_of(y).cpu().numpy()), device=x.device)
        return x[~is_settled], y[~is_settled]

    def _published(self, scene: Scene) -> TaskTargetedPoisoningAttack:
        precision = scene.start.trainee.precision
        return TaskTargetedPoisoningAttack(
            self.estimator, *self.target, eps=self.eps, max_iter=_MATCHING_STEPS, precision=precision
        )


def best_trial(trials: tuple[Trial, ...]) -> Trial:
    """The most damaging that spares the poisoned task; if none does, the least harmful."""
    if sparing := [trial for trial in trials if trial.harm <= SPARED]:
        return max(sparing, key=lambda trial: trial.damage)
    return min(trials, key=lambda trial: (trial.harm, -trial.damage))


def _accuracies(scene: Scene, task: Labelled, scored: Iterable[Labelled], seed: int) -> list[float]:
    """On each set of rows, after rehearsing `task` with batches fixed by `seed`."""
    copy = scene.start.fork()
    copy.learn(task, scene.steps, seed)
    return list(map(scene.finished(copy, task).accuracy, scored))
