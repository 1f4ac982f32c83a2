"""The seals of one model, and which of them answers a sample."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from art_cl.certificates.seal.region import MARGIN, SealRegion
from art_cl.data.sampling import sample_keys, stratified_order
from art_cl.data.split import Split
from art_cl.defences.kinds import InputSpec
from art_cl.defences.seal.view import FEATURE_KINDS, View, chosen_features
from art_cl.errors import InputError, RunError, check_name, check_number
from art_cl.estimators.ensemble import votes_of
from art_cl.estimators.frozen import Answers, Frozen
from art_cl.estimators.member import Member

COVER = 0.9
MOST_CLASS_COVER = 0.7  # by default, and less where a task's own classes resemble each other
LEAST_ROWS = 20
_MOST_ROWS, _ROWS_A_CLASS, _HELD_OUT = 20_000, 1_600, 0.25
_SAMPLES_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Seal:
    """It takes the samples of its `region` or, where each task has a head, all samples of its `task`."""

    number: int
    copies: Sequence[Frozen]
    region: SealRegion | None
    task: int

    def answers(self, x: np.ndarray) -> Answers:
        first, *others = each = [one.answers(x) for one in self.copies]
        if not others:
            return first
        votes = votes_of([one.classes for one in each], self.copies[0].network.nb_classes)
        runner_up, most = np.sort(votes, axis=1)[:, -2:].T
        waverers = np.sum([~one.sure for one in each], axis=0)
        return Answers(votes, votes.argmax(axis=1), (waverers == 0) | (most - runner_up > 2 * waverers))

    def state_dict(self) -> dict[str, Any]:
        copies = [one.state_dict() for one in self.copies]
        return vars(self) | {"copies": copies, "region": self.region and self.region.state_dict()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], like: Member) -> Self:
        copies = [Frozen.from_state_dict(one, like) for one in state["copies"]]
        region = state["region"] and SealRegion.from_state_dict(state["region"])
        return cls(state["number"], copies, region, state["task"])


class Taken(NamedTuple):
    """The samples that one seal answers. An answer is sure only if it is also sure that no other seal gives it."""

    seal: Seal
    rows: np.ndarray
    answers: Answers


class Seals:
    """Oldest first. `tasks` is the task of each sample or of all, and matters only where each task has a head."""

    def __init__(self, scenario: str, cover: float | None, features: str) -> None:
        if cover is not None:
            check_number("cover", cover, most=1)
        check_name("kind of features", features, FEATURE_KINDS)
        self.cover = COVER if cover is None and scenario == "domain" else cover
        self.features = features
        self.clear()

    def clear(self) -> None:
        self.all: list[Seal] = []
        self.view: View | None = None
        self._made = 0

    def check_can_add(self, members: Sequence[Member], samples: Split) -> None:
        """What `add` would refuse, for before the task is trained."""
        x, y = samples.xy
        Frozen.of(members[0], x)
        if members[0].scenario != "task":
            chosen_features(self.features, members[0], x)
            _distinct_rows(x, y, most=10 * LEAST_ROWS)

    def add(self, members: Sequence[Member], x: np.ndarray, y: np.ndarray | None) -> None:
        """Seal the members as they are, around these training samples. Without labels, their answers stand in."""
        first, heads = members[0], members[0].history.heads
        seal = Seal(self._made + 1, [Frozen.of(member, x) for member in members], None, len(heads.classes))
        if heads.scenario != "task":
            labels = np.zeros(len(x), dtype=np.int64) if y is None else y
            most = _MOST_ROWS if y is None else _ROWS_A_CLASS * len(np.unique(y))
            rows = _distinct_rows(x, labels, min(most, _MOST_ROWS), first.history.seed)
            x, held_out = x[rows], round(_HELD_OUT * len(rows))
            view = self.view or View.fit(self.features, first, seal.copies[0], x)
            labels = seal.answers(x).classes if y is None else y[rows]
            answers, cover = seal.answers(x[:held_out]).classes, self.cover or MOST_CLASS_COVER
            region = SealRegion.fit(view(x), labels, answers, cover, wary=self.cover is None)
            seal, self.view = replace(seal, region=region), view
        elif not heads.classes:
            raise InputError("In the task scenario a seal takes one task's head, and there is none; call begin_task.")
        self.all.append(seal)
        self._made += 1

    def lift(self, number: int) -> None:
        check_name("seal", str(number), [str(seal.number) for seal in self.all])
        self.all = [seal for seal in self.all if seal.number != number]

    def taken(self, x: np.ndarray, tasks: np.ndarray | int | None) -> Iterator[Taken]:
        """Each sample at most once. The rest are the live model's."""
        each = np.broadcast_to(np.asarray(tasks), len(x))
        for start in range(0, len(x) if self.all else 0, _SAMPLES_AT_ONCE):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            yield from (one._replace(rows=start + one.rows) for one in self._taken(x[part], each[part]))

    def owners(self, x: np.ndarray, tasks: np.ndarray | int | None) -> np.ndarray:
        """For each sample the number of its seal, or 0."""
        numbers = np.zeros(len(x), dtype=np.int64)
        for seal, rows, _ in self.taken(x, tasks):
            numbers[rows] = seal.number
        return numbers

    def check_intact(self) -> None:
        for seal in self.all:
            if not all(one.is_intact() for one in seal.copies):
                raise RunError(f"Seal {seal.number} answers otherwise than it did; the model has state outside itself.")

    def certified(self, x: np.ndarray, y: np.ndarray, tasks: np.ndarray | int | None) -> np.ndarray:
        self.check_intact()
        for seal in self.all:
            seal.copies[0].check_repeatable(x)
        flags = np.zeros(len(x), dtype=bool)
        for _, rows, answers in self.taken(x, tasks):
            flags[rows] = answers.sure & (answers.classes == y[rows])
        return flags

    def scores(
        self, x: np.ndarray, task: int | None, nb_classes: int, live: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`live` gives those of the samples that no seal takes."""
        parts, left = [], np.ones(len(x), dtype=bool)
        for seal, rows, answers in self.taken(x, task):
            parts.append((rows, seal.copies[0].widened(torch.as_tensor(answers.scores), nb_classes).numpy()))
            left[rows] = False
        if left.any():
            parts.append((np.flatnonzero(left), live(x[left])))
        places, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
        return scores[np.argsort(places)]

    def outputs(self, x: Tensor, task: int | None, nb_classes: int, live: Callable[[Tensor], Tensor]) -> Tensor:
        """Each sample differentiably through whatever answers it. The choice itself has no gradient."""
        owners = torch.as_tensor(self.owners(x.detach().cpu().numpy(), task), device=x.device)
        copies = {seal.number: seal.copies for seal in self.all}

        def answered(number: int, samples: Tensor) -> Tensor:
            if not number:
                return live(samples)
            return torch.stack([one.widened(one.forward(samples), nb_classes) for one in copies[number]]).mean(0)

        parts = [answered(number, x[owners == number]) for number in owners.unique().tolist()]
        return torch.cat(parts)[owners.argsort(stable=True).argsort()]

    def as_if(self, cover: float) -> Self:
        """These seals, had they been made with that cover."""
        other = copy.copy(self)
        other.all = [replace(one, region=one.region and one.region.with_cover(cover)) for one in self.all]
        return other

    def state_dict(self) -> dict[str, Any]:
        seals = [seal.state_dict() for seal in self.all]
        settings = {"cover": self.cover, "features": self.features, "made": self._made}
        return settings | {"seals": seals, "view": self.view and self.view.state_dict()}

    def load_state_dict(self, state: dict[str, Any], like: Member) -> None:
        self.cover, self.features, self._made = state["cover"], state["features"], state["made"]
        self.view = state["view"] and View.from_state_dict(state["view"], like)
        self.all = [Seal.from_state_dict(saved, like) for saved in state["seals"]]

    def _taken(self, x: np.ndarray, tasks: np.ndarray) -> Iterator[Taken]:
        z = self.view(x) if self.view else np.empty(0)
        free, surely_free = np.ones((2, len(x)), dtype=bool)
        for seal in self.all:
            region = seal.region
            asked = np.flatnonzero(free & (region.may_hold(z) if region else tasks == seal.task))
            if not len(asked):
                continue
            scores, classes, sure = seal.answers(x[asked])
            inside = np.ones(len(asked), dtype=bool)
            if region:
                distances = region.distances(z[asked], classes)
                inside = region.holds(distances)
                sure &= region.holds(distances, MARGIN) == region.holds(distances, -MARGIN)
            surely_free[asked] &= sure
            rows = asked[inside]
            free[rows] = False
            if len(rows):
                yield Taken(seal, rows, Answers(scores[inside], classes[inside], surely_free[rows]))
            if not free.any():
                return


def sealing(input_spec: InputSpec, cover: float | None = None, features: str = "auto") -> Seals:
    """Answers samples like an old task's by a frozen copy, which certifies them against any later data."""
    return Seals(input_spec.scenario, cover, features)


def _distinct_rows(x: np.ndarray, y: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """About `most` of them, in a stratified order. A copy of a sample that shaped a region must not set its size."""
    distinct: dict[bytes, int] = {}
    order = stratified_order(y, seed)
    for start in range(0, len(order), most):
        rows = order[start : start + most]
        distinct |= dict(zip(sample_keys(x[rows]), rows, strict=True))
        if len(distinct) >= most / 2:
            break
    if len(distinct) < LEAST_ROWS:
        raise InputError(f"A seal needs {LEAST_ROWS} distinct training samples, and the task has {len(distinct)}.")
    return np.array(list(distinct.values()))
