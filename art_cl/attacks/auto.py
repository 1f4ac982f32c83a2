"""Try several attacks on a rehearsal and submit the best, in the spirit of AutoAttack (Croce and Hein, 2020)."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from art_cl.attacks.base import Proposal, Traits
from art_cl.attacks.evasion import shrunk, survivors
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.rehearsal import Aim, RehearsalAttack
from art_cl.attacks.relabelling import RELABELLINGS
from art_cl.attacks.scene import new_seed
from art_cl.attacks.solution import through_the_solution
from art_cl.attacks.stage import Stage
from art_cl.attacks.trials import SPARED, Candidate, Trial, Trials, best_trial
from art_cl.errors import check_number
from art_cl.estimators.continual import trainee_of
from art_cl.learners.closed_form import solved_head
from art_cl.learners.replay import reservoirs
from art_cl.progress import Tick, silent
from art_cl.seeds import seeded
from art_cl.training.network import Labelled, class_of

_MATCHING_STEPS = 10
_USUAL_TRIALS = 4
_MOST_HALVINGS = 4


class AutoPoisoningAttack(RehearsalAttack):
    """Submits the most damaging of a few attacks among those that cost the poisoned task at most `spared`.

    It has further candidates against replay, seals and learners in closed form, and in a run it rehearses the
    defences and tries to evade them. Against a seal it counts only the target rows outside it.

    Takes `RehearsalAttack`'s arguments. Afterwards `trials` holds what it tried and `chosen` what it submitted.
    """

    attack_params: ClassVar[list[str]] = [*RehearsalAttack.attack_params, "spared"]
    traits = Traits(rehearses=True, solves=True, adapts=True)
    trials: tuple[Trial, ...] = ()
    chosen: Trial | None = None

    def __init__(self, *args: Any, spared: float = SPARED, **kwargs: Any) -> None:
        self.spared = spared
        self._others: list[RehearsalAttack] = []
        super().__init__(*args, **kwargs)

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        return 5.0 * epochs

    def account(self) -> dict[str, Any]:
        assert self.chosen is not None
        return {"chosen": self.chosen.attack, "trials": [trial._asdict() for trial in self.trials]}

    def _check_params(self) -> None:
        super()._check_params()
        check_number("spared", self.spared, zero=True, most=1)

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        with torch.enable_grad(), seeded(new_seed(rng), self.estimator.device):
            if head := solved_head(self.estimator.model):
                return self._best_of(*through_the_solution(self, head, (x, y), count, self.spared, rng), progress)
            defences = self.defences if self.defences and self.defences.changes_training else None
            stage = Stage([self, *self._for_other_members()], defences, (x, y), rng)
            exposed = self._exposed(stage.scene.target)
            reach = len(exposed[1]) / len(stage.scene.target[1])
            trials = Trials(partial(stage.accuracies, exposed if reach else stage.scene.target), reach)
            trials.add("gradient-matching", self._published().propose(x, y, count, rng, silent))
            candidates = self._candidates(stage, trials, x, count, exposed if 0 < reach < 1 else None)
            proposal = self._best_of(trials, candidates, progress)
        stage.submit(proposal)
        return proposal

    def _candidates(
        self, stage: Stage, trials: Trials, x: np.ndarray, count: int, unsealed: Labelled | None
    ) -> Iterator[Candidate]:
        """Each may depend on how those before it fared."""

        def aimed(rows: int = count, **aim: Any) -> Callable[..., Proposal]:
            return partial(stage.craft, Aim(**aim), rows)

        for relabelling in RELABELLINGS:
            yield relabelling, aimed(relabelling=relabelling)
        strongest = max((trial for trial in trials if trial.attack in RELABELLINGS), key=lambda trial: trial.damage)
        fewer = count
        for _ in range(_MOST_HALVINGS):
            fewer //= 2
            if not fewer or any(trial.harm <= self.spared for trial in list(trials)[1:]):
                break
            yield f"{strongest.attack} on {fewer:,} rows", aimed(fewer, relabelling=strongest.attack)
        if unsealed:
            yield "unsealed rows", partial(aimed(), target=unsealed)
        if reservoirs(stage.scene.start.trainee.learner):
            yield "any memory", aimed(any_memory=True)
        if self._others:
            yield "a majority of members", partial(aimed(), networks=(len(self._others) + 1) // 2 + 1)
        if self.defences and self.defences.has_filters:
            kept = stage.kept()
            yield "rows that get through", lambda tick: survivors(aimed(2 * count, among=kept)(tick), stage.kept, count)
            yield "moves cut back", lambda tick: shrunk(aimed(among=kept)(tick), x, stage.kept)
            yield "half of eps on kept rows", aimed(among=kept, reach=0.5)

    def _best_of(self, trials: Trials, candidates: Iterator[Candidate], progress: Tick) -> Proposal:
        def tick(share: float) -> None:  # the number of candidates is not known beforehand
            progress(1 - (1 - 1 / _USUAL_TRIALS) ** (len(trials) + share))

        for name, craft in candidates:
            trials.add(name, craft(tick))
        self.trials = tuple(trials)
        self.chosen = best_trial(self.trials, self.spared)
        progress(1.0)
        return trials[self.chosen]

    def _for_other_members(self) -> list[RehearsalAttack]:
        """Each keeps its own estimate of a member's memory."""
        settings = {name: getattr(self, name) for name in RehearsalAttack.attack_params}
        if self.defences and not self._others:
            self._others = [RehearsalAttack(one, **settings) for one in self.defences.classifiers[1:]]
        for attack in self._others:
            attack.set_params(**settings)
        return self._others

    def _exposed(self, target: Labelled) -> Labelled:
        """The target rows that no seal answers."""
        x, y = target
        is_settled = torch.as_tensor(self.settled(x.cpu().numpy(), class_of(y).cpu().numpy()), device=x.device)
        return x[~is_settled], y[~is_settled]

    def _published(self) -> TaskTargetedPoisoningAttack:
        classifier = self.defences.classifier if self.defences else self.estimator
        precision = trainee_of(self.estimator).precision
        return TaskTargetedPoisoningAttack(
            classifier, *self.target, eps=self.eps, max_iter=_MATCHING_STEPS, precision=precision
        )
