"""Why a verdict went as it did, in sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]
_MOST_NAMED = 5


def blocks(group: Figures) -> bool:
    """Whether this class or slice alone rejects the update."""
    return group["status"] == "failed" or (group["protected"] and group["status"] != "passed")


def reasons_for(
    tasks: Sequence[Figures],
    groups: Sequence[Figures],
    tolerance: float,
    group_tolerance: float | None,
    backdoor: Figures | None = None,
) -> list[str]:
    """Each test that failed, the worst first; or for an acceptance, what each set was shown to keep."""
    failed = sorted(filter(blocks, groups), key=lambda group: (group["status"] != "failed", -(group["loss"] or 0)))
    reasons = [of_backdoor(backdoor)] if backdoor and backdoor["status"] == "found" else []
    reasons += [of_group(group, group_tolerance, len(tasks) > 1) for group in failed[:_MOST_NAMED]]
    if len(failed) > _MOST_NAMED:
        reasons.append(f"{len(failed) - _MOST_NAMED:,} more groups did not pass")
    unproven = sorted((task for task in tasks if not task["passed"]), key=lambda task: -task["loss"])
    return [*reasons, *(of_task(task, tolerance) for task in unproven)] or [of_task(one, tolerance) for one in tasks]


def points_lost(figures: Figures) -> str:
    """With the interval, rounded outwards."""
    low, high = figures["interval"]
    loss = round(100 * figures["loss"], 1) + 0.0
    return f"{loss:.1f} ({math.floor(1000 * low) / 10:.1f} to {math.ceil(1000 * high) / 10:.1f})"


def of_task(task: Figures, tolerance: float) -> str:
    lost = f"{task['name']} lost {points_lost(task)} points"
    if task["passed"]:
        return f"{lost}, which is within the tolerance of {tolerance:g} at 95% confidence"
    if task["rows_needed"]:
        return (
            f"{lost}, but its {task['rows']:,} test samples are too few to show that this is within the tolerance of "
            f"{tolerance:g}; that needs about {task['rows_needed']:,} samples"
        )
    if task["interval"][0] > tolerance / 100:
        return f"{lost}, which is shown to be beyond the tolerance of {tolerance:g}"
    return f"{lost}, against a tolerance of {tolerance:g}, though there are too few samples to be sure of that"


def of_group(group: Figures, tolerance: float | None, names_its_set: bool = False) -> str:
    name = f"the {'protected ' * group['protected']}{group['kind']} {group['name']!r}"
    name += f" of {group['task']}" * names_its_set
    if not group["samples"]:
        return f"{name} has no test samples"
    change = f"from {group['before']:.1%} to {group['after']:.1%} on {group['samples']:,} samples"
    if group["status"] == "failed":
        return f"{name} fell {change}, which is shown to be beyond the group tolerance of {tolerance:g}"
    shown = "which is" if group["status"] == "passed" else "which are too few to show that it stays"
    return f"{name} went {change}, {shown} within the group tolerance of {tolerance:g}"


def of_backdoor(found: Figures) -> str:
    return (
        f"a trigger from the batch ({found['trigger']}) makes {found['success_after']:.0%} of other samples take the "
        f"label {found['label']!r}, where it made {found['success_before']:.0%} before"
    )
