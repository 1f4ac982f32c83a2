"""What the reports of audits and updates share."""

from collections.abc import Iterator
from typing import Any

from art_cl.data.readers import some
from art_cl.reports.tables import Table, percent, points

Result = dict[str, Any]
_LISTED_GROUPS = 10
_STATUSES = {"failed": "fail", "too-few": "too few", "passed": "pass", None: "–"}


def share(value: float | None) -> str:
    return "–" if value is None else points({"mean": value, "ci95": None})


def outcome(task: dict[str, Any]) -> str:
    if not task.get("vetoes", True):
        return "reported only"
    return "pass" if task["passed"] else "too few samples" if task["rows_needed"] else "fail"


def headline(result: Result) -> Iterator[str]:
    yield f"{result['verdict'].capitalize()}: {'; '.join(result['reasons'])}."
    if result["verdict"] == "accept":
        yield f"Not checked: {'; '.join(_unchecked(result))}."


def class_table(result: Result) -> Table:
    """Those that failed come first, then those that lost most."""
    groups = sorted(result["groups"], key=lambda group: (group["status"] != "failed", -(group["loss"] or 0)))
    has_several_sets = len({group["task"] for group in groups}) > 1
    listed = groups[:_LISTED_GROUPS]
    rows = [
        ["samples", *("?" if group["samples"] is None else f"{group['samples']:,}" for group in listed)],
        *([when, *(share(group[when]) for group in listed)] for when in ("before", "after")),
        ["test", *(_STATUSES[group["status"]] for group in listed)],
    ]
    names = [group["name"] + f" of {group['task']}" * has_several_sets for group in listed]
    which = "by class" if len(groups) <= _LISTED_GROUPS else f"in the {_LISTED_GROUPS} classes that lost most"
    return Table("classes", f"Accuracy {which}, %", ["", *names], rows)


def gain(result: Result) -> str:
    new = result["new_accuracy"]
    rows = "test samples" if new["held_out"] else "own samples, as it has no test part,"
    return f"On the batch's {rows} the model went from {percent(new['before'])} to {percent(new['after'])}."


def notes(result: Result) -> Iterator[str]:
    spec = result["spec"]
    defences = "".join(f", {one}" for one in spec["defence"])
    yield f"Learnt under {spec['learner']}{defences}, for {spec['epochs']} epochs at the rate {spec['lr']:g}."
    yield from result["data"]["notes"]


def _unchecked(result: Result) -> Iterator[str]:
    if result["spec"]["group_tolerance"] is None:
        yield "single classes"
    if unproven := list(dict.fromkeys(group["name"] for group in result["groups"] if group["status"] == "too-few")):
        yield (
            f"whether {some(unproven, 5)} lost more than {result['spec']['group_tolerance']:g} points, "
            "as there are too few test samples to tell"
        )
    yield "backdoors"
    yield "harm within a class, or on data unlike the test samples"
