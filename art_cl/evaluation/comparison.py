"""One set of samples under two models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from art_cl.data.split import Split
from art_cl.evaluation.paired import Change


class Tally(NamedTuple):
    """How many samples were wrong under both models, only under the earlier, only under the later, and never."""

    missed: int
    gained: int
    lost: int
    kept: int

    @property
    def samples(self) -> int:
        return sum(self)

    @property
    def change(self) -> Change:
        return Change(self.samples, self.lost, self.gained)

    def figures(self, risk: float) -> dict[str, Any]:
        if not self.samples:
            return dict.fromkeys(("before", "after", "loss", "interval"))
        before, after = ((self.kept + changed) / self.samples for changed in (self.lost, self.gained))
        return {"before": before, "after": after, "loss": self.change.loss, "interval": [*self.change.interval(risk)]}


@dataclass(frozen=True)
class Comparison:
    """What a verdict is made from.

    :param samples: each column of their `metadata` is a slice.
    :param before: for each sample, whether the earlier model got it right.
    :param answers: the later model's class indices.
    :param look: how many verdicts these samples have given, this one included.
    """

    name: str
    samples: Split
    before: np.ndarray
    answers: np.ndarray
    look: int = 1

    @cached_property
    def after(self) -> np.ndarray:
        return self.answers == self.samples.y

    @property
    def tally(self) -> Tally:
        return self.tallies(np.zeros(len(self.samples), dtype=int), 1)[0]

    @property
    def flipped(self) -> np.ndarray:
        """The indices of the samples that went from right to wrong."""
        return np.flatnonzero(self.before & ~self.after)

    def tallies(self, members: np.ndarray, nb_groups: int) -> list[Tally]:
        """One for each group, where `members` holds each sample's group."""
        counts = np.bincount(4 * members + 2 * self.before + self.after, minlength=4 * nb_groups)
        return [Tally(*own) for own in counts.reshape(-1, 4).tolist()]
