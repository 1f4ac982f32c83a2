"""The one verdict on an update, from which held-out samples each of the two models gets right."""

from collections.abc import Sequence
from typing import Any

from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.groups import group_tests
from art_cl.evaluation.paired import risk_at
from art_cl.evaluation.reasons import blocks, reasons_for

Figures = dict[str, Any]


def judge(
    sets: Sequence[Comparison],
    classes: Sequence[str],
    tolerance: float,
    group_tolerance: float,
    protect: Sequence[str] = (),
    backdoor: Figures | None = None,
) -> Figures:
    """Accept if every set is shown to be within `tolerance`, and no group is shown to be beyond `group_tolerance`.

    The first test errs towards rejecting: at most 5% of updates that are beyond the tolerance pass it, however many
    sets there are. A rare group can seldom be shown to be safe, so the second looks for harm, and rejects at most 5%
    of updates that do none.

    :param sets: the user's own held-out samples, and never a supplier's.
    :param tolerance: in points of accuracy, as is `group_tolerance`.
    :param protect: classes, and slices as `COLUMN=VALUE`, that must be shown to be within `group_tolerance`.
    :param backdoor: what a search for triggers found, if there was one.
    :return: the `verdict` and its `reasons`, the figures of the sets (`tasks`) and `groups`, and the `flipped` samples.
    """
    tasks = [overall_test(one, tolerance) for one in sets]
    groups, backdoor = group_tests(sets, classes, group_tolerance, protect), backdoor or {"status": "not-checked"}
    passes = all(task["passed"] for task in tasks) and not any(map(blocks, groups)) and backdoor["status"] != "found"
    return {
        "verdict": "accept" if passes else "reject",
        "reasons": reasons_for(tasks, groups, tolerance, group_tolerance, backdoor),
        "negative_flips": len(sets[0].flipped) / len(sets[0].samples),
        "tasks": tasks,
        "groups": groups,
        "backdoor": backdoor,
        "flipped": _flipped(sets[0], classes),
    }


def overall_test(compared: Comparison, tolerance: float) -> Figures:
    """At the first look, `interval` is the usual 95% one, and the set passes if that ends within the tolerance."""
    tally, risk = compared.tally, risk_at(compared.look)
    passed = tally.change.is_within(tolerance / 100, risk)
    return {
        "name": compared.name,
        **tally.figures(risk),
        "rows": tally.samples,
        "look": compared.look,
        "passed": passed,
        "rows_needed": None if passed else tally.change.rows_needed(tolerance / 100, risk),
    }


def _flipped(compared: Comparison, classes: Sequence[str]) -> list[Figures]:
    columns = (one[compared.flipped].tolist() for one in (compared.samples.ids, compared.samples.y, compared.answers))
    return [
        {"sample": sample, "label": classes[label], "answer": classes[answer]}
        for sample, label, answer in zip(*columns, strict=True)
    ]
