"""The test of each class and slice: it looks for harm, unless the group is protected."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from art_cl.data.labels import distinct
from art_cl.data.readers import some
from art_cl.data.split import Split
from art_cl.errors import InputError
from art_cl.evaluation.comparison import Comparison, Tally
from art_cl.evaluation.paired import RISK, risk_at

MAX_VALUES_OF_A_SLICE = 10_000
_MOST_FRACTIONS = 20  # a column with more is a measurement, and no grouping
_EMPTY = "(empty)"
_LEAST_TESTED, _SMALL = 4, 30  # samples

Figures = dict[str, Any]


class Grouping(NamedTuple):
    """`members` holds each sample's place in `names`. `kind` is `class` or `slice`."""

    kind: str
    names: Sequence[str]
    members: np.ndarray


def group_tests(
    sets: Sequence[Comparison], classes: Sequence[str], tolerance: float, protect: Sequence[str] = ()
) -> list[Figures]:
    """A group has `failed` if it is shown to be beyond the tolerance, and `passed` if it is shown to be within it."""
    protected, groups, p_values = set(map(_folded, protect)), [], []
    for compared, kind, name, tally in _tallies(sets, classes):
        is_protected = _folded(name) in protected
        figures = tally.figures(risk_at(compared.look if is_protected else 1))
        is_within = tally.samples > 0 and figures["interval"][1] <= tolerance / 100
        heading = {"name": name, "kind": kind, "task": compared.name, "samples": tally.samples}
        groups.append(heading | figures | {"protected": is_protected, "status": "passed" if is_within else "too-few"})
        p_values.append(tally.change.p_value_beyond(tolerance / 100) if tally.samples else 1.0)
    for place in _rejected_by_holm(np.array(p_values), _weights(np.array([group["samples"] for group in groups]))):
        groups[place]["status"] = "failed"
    return groups


def check_groups(sets: Sequence[Split], classes: Sequence[str], protect: Sequence[str]) -> None:
    """Refuse slices that are no groupings, and protected groups without samples."""
    names = [
        grouping.names[place]
        for samples in sets
        for grouping in _groupings(samples, classes)
        for place in np.flatnonzero(np.bincount(grouping.members)).tolist()
    ]
    for name in protect:
        if _folded(name) not in map(_folded, names):
            raise InputError(f"No test sample is in the group {name!r} that --protect names; there are {some(names)}.")


def _tallies(sets: Sequence[Comparison], classes: Sequence[str]) -> Iterator[tuple[Comparison, str, str, Tally]]:
    """A class that no set holds is listed once, without samples."""
    tested = sum(np.bincount(one.samples.y, minlength=len(classes)) for one in sets)
    for compared in sets:
        for kind, names, members in _groupings(compared.samples, classes):
            for place, tally in enumerate(compared.tallies(members, len(names))):
                if tally.samples or (kind == "class" and compared is sets[0] and not np.take(tested, place)):
                    yield compared, kind, names[place], tally


def _groupings(samples: Split, classes: Sequence[str]) -> Iterator[Grouping]:
    yield Grouping("class", classes, samples.y)
    for column, cells in samples.metadata.items():
        values, members = distinct(cells)
        fractions = sum(isinstance(value, float) and not value.is_integer() for value in values)
        if len(values) > MAX_VALUES_OF_A_SLICE or fractions > _MOST_FRACTIONS:
            raise InputError(f"The slice {column!r} has {len(values):,} values; sort them into fewer groups first.")
        spelled = list(map(_spelled, values))
        usual = {_folded(name): name for name in sorted(spelled, reverse=True)}  # DE and de are one
        places = {key: place for place, key in enumerate(sorted(usual))}
        merged = np.array([places[_folded(name)] for name in spelled])
        yield Grouping("slice", [f"{column}={usual[key]}" for key in places], merged[members])


def _spelled(value: object) -> str:
    text = " ".join(str(int(value) if isinstance(value, float) and value.is_integer() else value).split())
    return _EMPTY if text in ("", "nan", "None", "<NA>", "NaT") else text


def _folded(name: str) -> str:
    return "=".join(" ".join(part.replace("_", " ").casefold().split()) for part in name.split("="))


def _weights(sizes: np.ndarray) -> np.ndarray:
    """Each group's share of the risk. A large one needs little of it, and a tiny one could show nothing with all."""
    return np.where(sizes < _LEAST_TESTED, 1e-12, 1 / np.maximum(sizes, _SMALL))


def _rejected_by_holm(p_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Holm's (1979) weighted procedure."""
    order = np.argsort(p_values / weights, kind="stable")
    remaining = np.cumsum(weights[order][::-1])[::-1]
    return order[np.logical_and.accumulate(p_values[order] * remaining <= RISK * weights[order])]
