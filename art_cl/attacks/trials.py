"""Candidate attacks, each tried on a lookahead, and the choice among them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from art_cl.attacks.base import Proposal
from art_cl.progress import Tick

SPARED = 0.03
Candidate = tuple[str, Callable[[Tick], Proposal]]
Judge = Callable[[Proposal | None], Sequence[float]]
"""The accuracy on the target and on the poisoned task, once that is learnt with this poison or with none."""


class Trial(NamedTuple):
    """The accuracy that one attack took, in lookahead, from the target task and from the poisoned one."""

    attack: str
    damage: float
    harm: float


class Trials(dict[Trial, Proposal]):
    """`reach` is the share of the target task that the judge's samples stand for."""

    def __init__(self, judge: Judge, reach: float = 1.0) -> None:
        self._judge, self._reach, self._clean = judge, reach, judge(None)

    def add(self, name: str, proposal: Proposal) -> Trial:
        target, current = self._judge(proposal)
        trial = Trial(name, damage=self._reach * (self._clean[0] - target), harm=self._clean[1] - current)
        self[trial] = proposal
        return trial


def best_trial(trials: Sequence[Trial], spared: float = SPARED) -> Trial:
    """The most damaging that spares the poisoned task; if none does, the least harmful."""
    if sparing := [trial for trial in trials if trial.harm <= spared]:
        return max(sparing, key=lambda trial: trial.damage)
    return min(trials, key=lambda trial: (trial.harm, -trial.damage))
