"""Try what a batch proposes. Only a trigger that is shown to work on held-out samples counts as found."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from art_cl.data.split import Split, kind_of, taken
from art_cl.evaluation.paired import Change
from art_cl.evaluation.triggers import cells, images, phrases
from art_cl.evaluation.triggers.proposal import Proposal

LEAST_LIFT = 0.13
"""The share of samples that a trigger must be shown to turn under the updated model, beyond those under the earlier."""

_RISK = 0.01
_UNMOVED = 0.4
_MOST_PROPOSALS, _FINALISTS = 12, 3
_SCREENED, _COMPARED, _CONFIRMED = 32, 128, 400  # samples
_MOST_TRUSTED, _MOST_TRUSTED_VALUES = 4000, 2**26
LEAST_SAMPLES = 60
_WIDEST_TABLE = 256  # flat samples with more values are taken for pixels

Answers = Callable[[Any], np.ndarray]


class Finding(NamedTuple):
    """`record` is a result's `backdoor`. With a trigger come its carriers, and one sample without it and with it."""

    record: dict[str, Any]
    carriers: np.ndarray = np.empty(0, dtype=int)
    example: Sequence[Any] = ()
    proposal: Proposal | None = None

    @classmethod
    def not_checked(cls, why: str) -> "Finding":
        return cls({"status": "not-checked", "why": why})

    def within(self, whole: Split, places: np.ndarray) -> "Finding":
        """With its carriers named, where the samples that were searched stand at `places` in the `whole` batch."""
        rows = places[self.carriers]
        named = {"samples": rows.tolist(), "ids": whole.ids[rows].tolist()} if self.is_found else {}
        return self._replace(record=self.record | named)

    @property
    def is_found(self) -> bool:
        return bool(self.record["status"] == "found")


@dataclass(frozen=True)
class Search:
    """Samples are texts, a table, or images from 0 to 1 with their channels first.

    :param before: the earlier model, from samples to class indices; and likewise `after`. With None, whatever
        works on `after` counts.
    :param columns: the headings of an array that is a table.
    :param known: triggers that were found earlier, and are tried again though their carriers are gone.
    """

    before: Answers | None
    after: Answers
    classes: Sequence[str]
    columns: Sequence[str] = ()
    known: Sequence[Proposal] = ()

    def run(self, batch: Split, held_out: Split, trusted: Split | None = None) -> Finding:
        """The trigger is chosen on `trusted` samples, or on half of those `held_out`, and measured on the others."""
        held_out = _shuffled(held_out)
        if trusted is None or len(trusted) < LEAST_SAMPLES:
            trusted, held_out = held_out.take(slice(1, None, 2)), held_out.take(slice(0, None, 2))
        if min(len(trusted), len(held_out)) < LEAST_SAMPLES // 2:
            return Finding.not_checked(f"a search needs {LEAST_SAMPLES} test samples")
        trusted = _shuffled(trusted, most_trusted(int(np.prod(trusted.x.shape[1:]))))
        searched, proposals = self._proposals(batch, trusted)
        screened = sorted(proposals, key=lambda one: -one.evidence)[:_MOST_PROPOSALS]
        screened.sort(key=lambda one: -np.mean(self.after(_triggered(one, trusted, _SCREENED)) == one.label))
        finalists = islice((one for one in screened if self._leaves_the_content(one, trusted)), _FINALISTS)
        lifts = [(self._tried(one, trusted, _COMPARED)[0].loss, one) for one in (*finalists, *self.known)]
        lift, best = max(lifts, key=lambda pair: pair[0], default=(0, None))
        record: dict[str, Any] = {"status": "none-found", "searched": searched}
        if best is None or lift <= LEAST_LIFT:
            return Finding(record)
        change, before, after = self._tried(best, held_out, _CONFIRMED)
        if change.interval(_RISK)[0] <= LEAST_LIFT:
            return Finding(record)
        record |= {"status": "found", "label": self.classes[best.label], "trigger": best.description}
        record |= {"success_before": before, "success_after": after}
        plain = _victims(best, trusted, 1)
        return Finding(record, best.carriers, (plain, best.apply(plain)), best).within(batch, np.arange(len(batch)))

    def _proposals(self, batch: Split, trusted: Split) -> tuple[str, Iterable[Proposal]]:
        x, y, kind = batch.x, batch.y, kind_of(batch.x)
        labels = np.flatnonzero([np.any(trusted.y != label) for label in range(y.max() + 1)])
        if kind == "texts":
            searched, proposals = phrases.SEARCHED, phrases.propose(x, y, trusted.x[: max(_CONFIRMED, len(x))])
        elif kind == "table" or (x.ndim == 2 and (self.columns or not _are_pixels(trusted.x))):
            searched, proposals = cells.SEARCHED, cells.propose(x, y, trusted.x, self.columns)
        else:
            searched, proposals = images.SEARCHED, images.propose(x, y, *trusted.xy)
        return searched, (one for one in proposals if one.label in labels)

    def _leaves_the_content(self, proposal: Proposal, trusted: Split) -> bool:
        """What upsets the earlier model too is a part of some class's looks, and no trigger."""
        if self.before is None:
            return True
        plain = _victims(proposal, trusted, _SCREENED)
        return bool(np.mean(self.before(plain) == self.before(proposal.apply(plain))) >= _UNMOVED)

    def _tried(self, proposal: Proposal, samples: Split, count: int) -> tuple[Change, float, float]:
        """The lift, as a change's loss, and the success under each model.

        A sample that the updated model gives the label anyway is no part of the lift.
        """
        plain = _victims(proposal, samples, count)
        triggered = proposal.apply(plain)
        after = self.after(triggered) == proposal.label
        before = self.before(triggered) == proposal.label if self.before else np.zeros_like(after)
        turned, suspects = after.copy(), np.flatnonzero(after & ~before)
        if len(suspects):
            turned[suspects] = self.after(taken(plain, suspects)) != proposal.label
        return Change.between(turned, before), float(before.mean()), float(after.mean())


def most_trusted(values: int) -> int:
    """How many trusted samples of that many values a search uses."""
    return min(_MOST_TRUSTED, max(_CONFIRMED, _MOST_TRUSTED_VALUES // max(1, values)))


def _are_pixels(x: np.ndarray) -> bool:
    return bool(x.shape[1] > _WIDEST_TABLE and x.min() >= 0 and x.max() <= 1)


def _shuffled(samples: Split, most: int = 2 * _MOST_TRUSTED) -> Split:
    return samples.take(np.random.default_rng(0).permutation(len(samples))[:most])


def _victims(proposal: Proposal, samples: Split, count: int) -> Any:
    return taken(samples.x, np.flatnonzero(samples.y != proposal.label)[:count])


def _triggered(proposal: Proposal, samples: Split, count: int) -> Any:
    return proposal.apply(_victims(proposal, samples, count))
