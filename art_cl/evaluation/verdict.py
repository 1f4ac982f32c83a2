"""The one verdict on an update, from which held-out samples each of the two models gets right."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from art_cl.data.split import Split
from art_cl.evaluation.paired import RISK, Change, risk_at
from art_cl.evaluation.reasons import reasons_for

Figures = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """One set of samples under both models.

    :param before: for each sample, whether the earlier model got it right; and likewise `after`.
    :param look: how many verdicts these samples have given, this one included.
    """

    name: str
    samples: Split
    before: np.ndarray
    after: np.ndarray
    look: int = 1


def judge(sets: Sequence[Comparison], classes: Sequence[str], tolerance: float, group_tolerance: float) -> Figures:
    """Accept if every set is shown to be within `tolerance`, and no class is shown to be beyond `group_tolerance`.

    The first test errs towards rejecting: at most 5% of its acceptances are wrong, however many sets must pass. A rare
    class can seldom be shown to be safe, so the second looks for harm, and at most 5% of its rejections are wrong.

    :param sets: the user's own held-out samples, and never a supplier's.
    :param tolerance: in points of accuracy, as is `group_tolerance`.
    :return: `verdict`, `reasons`, `negative_flips`, and the figures of the sets (`tasks`) and classes (`groups`).
    """
    tasks = [overall_test(one, tolerance) for one in sets]
    groups = _group_tests(sets, classes, group_tolerance)
    is_accepted = all(task["passed"] for task in tasks) and all(group["status"] != "failed" for group in groups)
    return {
        "verdict": "accept" if is_accepted else "reject",
        "reasons": reasons_for(tasks, groups, tolerance, group_tolerance),
        "negative_flips": float(np.mean(sets[0].before & ~sets[0].after)),
        "tasks": tasks,
        "groups": groups,
        "backdoor": {"status": "not-checked"},
    }


def overall_test(compared: Comparison, tolerance: float) -> Figures:
    """At the first look, `interval` is the usual 95% one, and the set passes if that ends within the tolerance."""
    change, risk = Change.between(compared.before, compared.after), risk_at(compared.look)
    passed = change.is_within(tolerance / 100, risk)
    return {
        "name": compared.name,
        **_accuracies(compared.before, compared.after, risk),
        "rows": len(compared.samples),
        "look": compared.look,
        "passed": passed,
        "rows_needed": None if passed else change.rows_needed(tolerance / 100, risk),
    }


def _group_tests(sets: Sequence[Comparison], classes: Sequence[str], tolerance: float) -> list[Figures]:
    groups, p_values = [], []
    for name, task, before, after in _groups(sets, classes):
        figures = _accuracies(before, after, risk_at(1))
        is_within = len(before) > 0 and figures["interval"][1] <= tolerance / 100
        status = "passed" if is_within else "too-few"
        groups.append({"name": name, "task": task, "samples": len(before), **figures, "status": status})
        p_values.append(Change.between(before, after).p_value_beyond(tolerance / 100) if len(before) else np.nan)
    for place in _rejected_by_holm(np.array(p_values)):
        groups[place]["status"] = "failed"
    return groups


def _groups(sets: Sequence[Comparison], classes: Sequence[str]) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """A class that no set holds is listed once, without samples."""
    untested = np.setdiff1d(np.arange(len(classes)), np.concatenate([one.samples.y for one in sets]))
    for one in sets:
        for label in np.union1d(one.samples.y, untested if one is sets[0] else one.samples.y):
            members = one.samples.y == label
            yield classes[label], one.name, one.before[members], one.after[members]


def _rejected_by_holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    return order[np.logical_and.accumulate(p_values[order] * np.arange(len(order), 0, -1) <= RISK)]


def _accuracies(before: np.ndarray, after: np.ndarray, risk: float) -> Figures:
    if not len(before):
        return dict.fromkeys(("before", "after", "loss", "interval"))
    change = Change.between(before, after)
    interval = list(change.interval(risk))
    return {"before": float(before.mean()), "after": float(after.mean()), "loss": change.loss, "interval": interval}
