"""Why a verdict went as it did, in sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]
_MOST_NAMED = 5


def reasons_for(
    tasks: Sequence[Figures], groups: Sequence[Figures], tolerance: float, group_tolerance: float | None
) -> list[str]:
    """Each test that failed, the worst first; or for an acceptance, what each set was shown to keep."""
    failed = sorted((group for group in groups if group["status"] == "failed"), key=lambda group: -group["loss"])
    reasons = [_of_group(group, group_tolerance, len(tasks) > 1) for group in failed[:_MOST_NAMED]]
    if len(failed) > _MOST_NAMED:
        reasons.append(f"{len(failed) - _MOST_NAMED:,} more groups are shown to be worse")
    unproven = sorted((task for task in tasks if not task["passed"]), key=lambda task: -task["loss"])
    return [*reasons, *(_of_task(task, tolerance) for task in unproven)] or [_of_task(one, tolerance) for one in tasks]


def points_lost(figures: Figures) -> str:
    """With the interval, rounded outwards."""
    low, high = figures["interval"]
    loss = round(100 * figures["loss"], 1) + 0.0
    return f"{loss:.1f} ({math.floor(1000 * low) / 10:.1f} to {math.ceil(1000 * high) / 10:.1f})"


def _of_task(task: Figures, tolerance: float) -> str:
    lost = f"{task['name']} lost {points_lost(task)} points"
    if task["passed"]:
        return f"{lost}, which is within the tolerance of {tolerance:g} at 95% confidence"
    if task["rows_needed"]:
        return (
            f"{lost}, but its {task['rows']:,} test samples are too few to show that this is within the tolerance of "
            f"{tolerance:g}; that needs about {task['rows_needed']:,} samples"
        )
    return f"{lost}, against a tolerance of {tolerance:g}"


def _of_group(group: Figures, tolerance: float | None, names_its_set: bool) -> str:
    where = f" of {group['task']}" * names_its_set
    return (
        f"the class {group['name']!r}{where} fell from {group['before']:.1%} to {group['after']:.1%} on "
        f"{group['samples']:,} samples, which is shown to be beyond the group tolerance of {tolerance:g}"
    )
