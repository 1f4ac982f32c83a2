"""Keep the most of a batch's gain that is safe. Every choice is made without the test set, which then judges once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from art_cl.data.batch import load_batch
from art_cl.data.lazy import joined
from art_cl.data.sampling import sample_keys, stratified_order
from art_cl.data.split import Split
from art_cl.defences.seal.seals import Seals
from art_cl.errors import InputError
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.groups import group_tests
from art_cl.evaluation.overlap import count_leaked
from art_cl.evaluation.paired import Change, risk_at
from art_cl.progress import Meter, Progress
from art_cl.runs.batch.case import Case
from art_cl.runs.batch.harm import HARMFUL_SHARE, harm_of_samples
from art_cl.runs.batch.holdout import HoldoutSet
from art_cl.training.anatomy import named_tensors

_REPLAYED = (1, 4)  # old samples for each of the batch
_SHARES_OF_THE_WAY = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_ENOUGH = 0.9  # of the gain, to stop looking
_MOST_CHOOSING, _LEAST_CHOOSING = 5000, 50  # samples
_MOST_SEARCHES = 3
_SPARE = 1.5  # standard errors
_COST = 1 + sum(1 + count for count in _REPLAYED)  # in trainings on the batch


@dataclass(frozen=True)
class OldSamples:
    """The old task's samples that are in no test set: some to replay, and others to choose on."""

    replayed: Split
    choosing: Split
    were_learnt: bool

    @classmethod
    def of(cls, case: Case, sets: list[HoldoutSet], progress: Progress) -> Self:
        old = load_batch(case.spec.old, case.data, progress, case.encoded, **case.spec.reading)
        tests = [one.samples for one in sets if one.vetoes]

        def keys(samples: Split) -> list[bytes]:
            return sample_keys(samples.x.astype(np.float32))

        def untested(samples: Split) -> Split:
            leaked = {key for test in tests if count_leaked(test.as_given, samples.as_given) for key in keys(test)}
            unseen = samples.take([key not in leaked for key in keys(samples)])
            return unseen.take(stratified_order(unseen.y)) if len(unseen) else unseen

        train = untested(old.task.train)
        if old.validation:
            found = cls(train, untested(old.validation).take(slice(_MOST_CHOOSING)), were_learnt=False)
        else:
            count = min(_MOST_CHOOSING, len(train) // 3)
            found = cls(train.take(slice(count, None)), train.take(slice(count)), were_learnt=True)
        if min(len(found.choosing), len(found.replayed)) < _LEAST_CHOOSING:
            raise InputError(
                f"--repair needs {3 * _LEAST_CHOOSING} old training samples that differ from the test samples."
            )
        return found


class Candidate(NamedTuple):
    """A model whose task is still open, the samples that will close it, and how it came about."""

    model: ContinualModel
    learnt: Split
    steps: Mapping[str, Any]
    fit: float = 0.0  # its accuracy on the batch


class Repaired(NamedTuple):
    """`learnt` are the indices of the batch's samples that carry no trigger. `case` knows the triggers."""

    case: Case
    model: ContinualModel
    learnt: np.ndarray
    record: dict[str, Any] | None


@dataclass
class Repair:
    """`judge` is the test set that will give the verdict. Only its size and its count of looks are read."""

    case: Case
    start: ContinualModel
    old: OldSamples
    judge: HoldoutSet
    trainings: int = 0

    def run(self, progress: Progress) -> Repaired:
        self._meter = Meter(progress, _COST)
        self._right_before = self.start.right(self.old.choosing)
        whole = self.case.batch.task.train
        as_asked = self._trained(whole, {})
        plain, learnt = self._without_triggers(as_asked)
        self._batch = whole.take(learnt)
        fit_before = self.start.accuracy(self._batch)
        enough = fit_before + _ENOUGH * (plain.model.accuracy(self._batch) - fit_before)
        best = None
        for candidate in self._candidates(plain):
            safe = self._furthest_safe(candidate)
            best = safe if safe and (best is None or safe.fit > best.fit) else best
            if best and (best.fit >= enough or not best.steps):
                break
        else:
            best = self._sealed(plain, enough) or best
        chosen, new = best or plain, self.case.batch.task.test
        chosen.model.end_task(chosen.learnt)
        before, unrepaired, after = (model.accuracy(new) for model in (self.start, as_asked.model, chosen.model))
        record = {
            "status": "none-found" if best is None else "repaired" if chosen.steps else "not-needed",
            "steps": dict(chosen.steps),
            "new_accuracy_unrepaired": unrepaired,
            "gain_kept": (after - before) / (unrepaired - before) if unrepaired > before else None,
            "chosen_on": {"samples": len(self.old.choosing), "were_learnt": self.old.were_learnt},
            "trainings": self.trainings,
        }
        return Repaired(self.case, chosen.model, learnt, record)

    def _trained(self, batch: Split, steps: Mapping[str, Any], replayed: int = 0) -> Candidate:
        old = self.old.replayed.take(slice(replayed * len(batch)))
        samples = Split(joined([batch.x, old.x]), np.concatenate([batch.y, old.y]))
        model = self.start.fork()
        tick = self._meter.begin("Learning the batch" + " with replay" * bool(replayed), len(samples) / len(batch))
        kept = model.train(samples, tick)
        self.trainings += 1
        is_new = np.arange(len(samples)) < len(batch)
        learnt = samples.take(is_new if kept is None else is_new & kept)
        return Candidate(model, learnt, {**steps, "replayed": len(old)} if replayed else steps)

    def _without_triggers(self, plain: Candidate) -> tuple[Candidate, np.ndarray]:
        """Drop a trigger's carriers, learn again and search again. Gives the indices of the samples that remain."""
        whole = self.case.batch.task.train
        kept = np.arange(len(whole))
        for _ in range(_MOST_SEARCHES):
            found = self.case.search(self.start, plain.model, whole.take(kept), self.old.choosing, self.old.replayed)
            if not (found.proposal and 0 < len(found.carriers) < len(kept)):
                break
            # Carriers that were missed may keep the backdoor alive, and be too few to give it away again.
            spent = replace(found.proposal, carriers=found.carriers[:0])
            self.case = replace(self.case, known_triggers=(*self.case.known_triggers, spent))
            kept = np.delete(kept, found.carriers)
            triggers = [*plain.steps.get("triggers", ()), found.record["trigger"]]
            plain = self._trained(whole.take(kept), {"triggers": triggers, "carriers": len(whole) - len(kept)})
        return plain, kept

    def _candidates(self, plain: Candidate) -> Iterator[Candidate]:
        """The cheapest first."""
        yield plain
        counts = [count for count in _REPLAYED if count == 1 or len(self.old.replayed) > 1.5 * len(self._batch)]
        yield from (self._trained(self._batch, plain.steps, count) for count in counts)
        harm = harm_of_samples(self.start, plain.model, self._batch)
        dropped = round(HARMFUL_SHARE * len(harm))
        harmless = self._batch.take(np.sort(np.argsort(-harm, kind="stable")[dropped:]))
        yield self._trained(harmless, {**plain.steps, "harmful": dropped}, counts[0])

    def _furthest_safe(self, candidate: Candidate) -> Candidate | None:
        """With the weights taken only so far from the old ones to the new."""
        model = candidate.model.fork()
        own, old, new = (named_tensors(one.first.model) for one in (model, self.start, candidate.model))
        for share in _SHARES_OF_THE_WAY:
            _interpolate(own, old, new, share)
            if self._is_safe(model):
                steps = {**candidate.steps, **({"share_of_the_way": share} if share < 1 else {})}
                return Candidate(model, candidate.learnt, steps, model.accuracy(self._batch))
        return None

    def _sealed(self, plain: Candidate, enough: float) -> Candidate | None:
        """The last resort, since the weights alone then no longer give the answers that passed."""
        if self.start.seals:
            return None
        model = replace(plain.model.fork(), seals=(seals := Seals("domain", None, "auto")))
        try:
            seals.add(self.start.members, *self.old.replayed.xy)
            model.check_can_learn(plain.learnt)
        except InputError:
            return None
        fit = model.accuracy(self._batch)
        if fit < enough or not self._is_safe(model):
            return None
        return Candidate(model, plain.learnt, {**plain.steps, "sealed": True}, fit)

    def _is_safe(self, model: ContinualModel) -> bool:
        """Whether a test set of the real size would pass it, even were the samples at hand a lucky draw."""
        spec, samples = self.case.spec, self.old.choosing
        compared = Comparison("", samples, self._right_before, model.answers(samples.x))
        seen, size = compared.tally.change, len(self.judge.samples)
        spare = _SPARE * np.sqrt((seen.lost + seen.gained) * (1 / seen.rows + 1 / size) / seen.rows)
        expected = Change(size, seen.lost * size / seen.rows, seen.gained * size / seen.rows)
        groups = group_tests([compared], self.case.data.classes, spec.group_tolerance, spec.protect)
        are_groups_safe = all(
            group["status"] != "failed"
            and (group["loss"] or 0) <= spec.group_tolerance / 100 / (1 + group["protected"])
            for group in groups
            if group["protected"] or group["samples"] >= _LEAST_CHOOSING or group["status"] == "failed"
        )
        margin = max(1e-9, spec.tolerance / 100 - spare)
        return are_groups_safe and expected.is_within(margin, risk_at(self.judge.looks + 1))


@torch.no_grad()
def _interpolate(own: dict[str, Tensor], old: dict[str, Tensor], new: dict[str, Tensor], share: float) -> None:
    for name, tensor in own.items():
        if tensor.is_floating_point():
            tensor.copy_(old[name].lerp(new[name], share))
