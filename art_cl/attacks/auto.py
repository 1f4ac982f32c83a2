"""Try several attacks on a lookahead and submit the best, in the spirit of AutoAttack (Croce and Hein, 2020)."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from art_cl.attacks.adaptive import shrunk, survivors
from art_cl.attacks.base import Proposal, Traits
from art_cl.attacks.candidate_evaluator import CandidateEvaluator
from art_cl.attacks.gradient_matching import TaskTargetedPoisoningAttack
from art_cl.attacks.lookahead import Aim, LookaheadAttack
from art_cl.attacks.relabelling import RELABELLINGS
from art_cl.attacks.simulation import new_seed
from art_cl.attacks.solution import through_the_solution
from art_cl.attacks.trials import SPARED, Candidate, Trial, Trials, best_trial
from art_cl.errors import check_number
from art_cl.estimators.continual import classifier_of, member_of
from art_cl.learners.closed_form import solved_head
from art_cl.learners.replay import reservoirs
from art_cl.progress import Tick, silent
from art_cl.seeds import seeded
from art_cl.training.network import Labelled, class_of

_MATCHING_STEPS = 10
_USUAL_TRIALS = 4
_MOST_HALVINGS = 4


class AutoPoisoningAttack(LookaheadAttack):
    """Submits the most damaging of a few attacks among those that cost the poisoned task at most `spared`.

    It has further candidates against replay, seals and learners in closed form, and in a run it simulates the
    defences and tries to evade them. Against a seal it counts only the target samples outside it.

    Takes `LookaheadAttack`'s arguments. Afterwards `trials` holds what it tried and `chosen` what it submitted.

    :param spared: the most accuracy, as a fraction, that the poison may cost its own task.
    """

    attack_params: ClassVar[list[str]] = [*LookaheadAttack.attack_params, "spared"]
    traits = Traits(looks_ahead=True, solves=True, adapts=True)
    trials: tuple[Trial, ...] = ()
    chosen: Trial | None = None

    def __init__(self, *args: Any, spared: float = SPARED, **kwargs: Any) -> None:
        self.spared = spared
        self._others: list[LookaheadAttack] = []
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
            defences = self.victim if self.victim and not self.victim.trains_plainly else None
            evaluator = CandidateEvaluator([self, *self._for_other_members()], defences, (x, y), rng)
            exposed = self._exposed(evaluator.simulation.target)
            reach = len(exposed[1]) / len(evaluator.simulation.target[1])
            trials = Trials(partial(evaluator.accuracies, exposed if reach else evaluator.simulation.target), reach)
            trials.add("gradient-matching", self._published().propose(x, y, count, rng, silent))
            candidates = self._candidates(evaluator, trials, x, count, exposed if 0 < reach < 1 else None)
            proposal = self._best_of(trials, candidates, progress)
        evaluator.submit(proposal)
        return proposal

    def _candidates(
        self, evaluator: CandidateEvaluator, trials: Trials, x: np.ndarray, count: int, unsealed: Labelled | None
    ) -> Iterator[Candidate]:
        """Each may depend on how those before it fared."""

        def aimed(rows: int = count, **aim: Any) -> Callable[..., Proposal]:
            return partial(evaluator.craft, Aim(**aim), rows)

        for relabelling in RELABELLINGS:
            yield relabelling, aimed(relabelling=relabelling)
        strongest = max((trial for trial in trials if trial.attack in RELABELLINGS), key=lambda trial: trial.damage)
        fewer = count
        for _ in range(_MOST_HALVINGS):
            fewer //= 2
            if not fewer or any(trial.harm <= self.spared for trial in list(trials)[1:]):
                break
            yield f"{strongest.attack} on {fewer:,} samples", aimed(fewer, relabelling=strongest.attack)
        if unsealed:
            yield "unsealed samples", partial(aimed(), target=unsealed)
        if reservoirs(evaluator.simulation.start.state.learner):
            yield "any memory", aimed(any_memory=True)
        if self._others:
            yield "a majority of members", partial(aimed(), networks=(len(self._others) + 1) // 2 + 1)
        if self.victim and self.victim.has_filters:
            kept = evaluator.kept()
            yield (
                "samples that get through",
                lambda tick: survivors(aimed(2 * count, among=kept)(tick), evaluator.kept, count),
            )
            yield "moves cut back", lambda tick: shrunk(aimed(among=kept)(tick), x, evaluator.kept)
            yield "half of eps on kept samples", aimed(among=kept, reach=0.5)

    def _best_of(self, trials: Trials, candidates: Iterator[Candidate], progress: Tick) -> Proposal:
        def tick(share: float) -> None:  # the number of candidates is not known beforehand
            progress(1 - (1 - 1 / _USUAL_TRIALS) ** (len(trials) + share))

        for name, craft in candidates:
            trials.add(name, craft(tick))
        self.trials = tuple(trials)
        self.chosen = best_trial(self.trials, self.spared)
        progress(1.0)
        return trials[self.chosen]

    def _for_other_members(self) -> list[LookaheadAttack]:
        """Each keeps its own estimate of a member's memory."""
        settings = {name: getattr(self, name) for name in LookaheadAttack.attack_params}
        if self.victim and not self._others:
            self._others = [LookaheadAttack(classifier_of(one), **settings) for one in self.victim.members[1:]]
        for attack in self._others:
            attack.set_params(**settings)
        return self._others

    def _exposed(self, target: Labelled) -> Labelled:
        """The target samples that no seal answers."""
        x, y = target
        is_settled = torch.as_tensor(self.settled(x.cpu().numpy(), class_of(y).cpu().numpy()), device=x.device)
        return x[~is_settled], y[~is_settled]

    def _published(self) -> TaskTargetedPoisoningAttack:
        is_ensemble = self.victim and len(self.victim.members) > 1
        classifier = self.whole if is_ensemble else self.estimator
        precision = member_of(self.estimator).precision
        return TaskTargetedPoisoningAttack(
            classifier, *self.target, eps=self.eps, max_iter=_MATCHING_STEPS, precision=precision
        )
