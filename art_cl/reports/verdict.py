"""What the reports of audits and updates share."""

import math
from collections.abc import Iterator
from typing import Any

from art_cl.reports.tables import Table, percent, points

Result = dict[str, Any]
_LISTED_CLASSES = 10


def share(value: float | None) -> str:
    return "–" if value is None else points({"mean": value, "ci95": None})


def loss(task: dict[str, Any]) -> str:
    """With its interval, rounded outwards."""
    low, high = task["interval"]
    return f"{share(task['loss'])} ({math.floor(1000 * low) / 10:.1f} to {math.ceil(1000 * high) / 10:.1f})"


def outcome(task: dict[str, Any]) -> str:
    return "pass" if task["passed"] else "too few rows" if task["rows_needed"] else "fail"


def reason(task: dict[str, Any], name: str, tolerance: float) -> str:
    """Why a task passed or did not."""
    lost = f"{name} lost {loss(task)} points"
    if task["passed"]:
        return f"{lost}, which is within the tolerance of {tolerance:g} at 95% confidence"
    if task["rows_needed"]:
        return (
            f"{lost}, but its {task['rows']:,} test rows are too few to show that this is within the tolerance of "
            f"{tolerance:g}; that needs about {task['rows_needed']:,} rows"
        )
    return f"{lost}, against a tolerance of {tolerance:g}"


def class_table(result: Result) -> Table:
    """Those that lost most come first."""
    figures = zip(result["data"]["classes"], result["by_class"]["before"], result["by_class"]["after"], strict=True)
    known = sorted((one for one in figures if one[1] is not None), key=lambda one: one[2] - one[1])
    names, before, after = zip(*known[:_LISTED_CLASSES], strict=True)
    which = "by class" if len(known) <= _LISTED_CLASSES else f"in the {_LISTED_CLASSES} classes that lost most"
    rows = [["before", *map(share, before)], ["after", *map(share, after)]]
    return Table("classes", f"The old task's accuracy {which}, %", ["", *names], rows)


def gain(result: Result) -> str:
    new = result["new_accuracy"]
    rows = "test rows" if new["held_out"] else "own rows, as it has no test part,"
    return f"On the batch's {rows} the model went from {percent(new['before'])} to {percent(new['after'])}."


def notes(result: Result) -> Iterator[str]:
    spec = result["spec"]
    defences = "".join(f", {one}" for one in spec["defence"])
    yield f"Learnt under {spec['learner']}{defences}, for {spec['epochs']} epochs at the rate {spec['lr']:g}."
    yield from result["data"]["notes"]
