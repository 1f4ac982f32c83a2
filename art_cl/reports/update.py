"""An update and those before it, in tables and in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.evaluation.reasons import points_lost
from art_cl.reports import verdict
from art_cl.reports.tables import Table
from art_cl.reports.verdict import class_table, gain, headline, outcome, share

Result = dict[str, Any]


def tables(result: Result) -> Iterator[Table]:
    rows = [
        [
            task["name"],
            f"{task['rows']:,}",
            share(task["before"]),
            share(task["after"]),
            points_lost(task),
            outcome(task),
        ]
        for task in result["tasks"]
    ]
    header = ["task", "rows", "when learnt", "now", "points lost", "test"]
    yield Table("tasks", f"Accuracy, %, after learning {result['spec']['new']}", header, rows)
    yield class_table(result)
    if len(result["history"]) > 1:
        yield _history(result)


def findings(result: Result) -> Iterator[str]:
    yield from headline(result)
    yield gain(result)
    if result["verdict"] == "reject":
        yield "No weights were written. The folder carries the model as it was, so continue --from it."
    elif result["spec"]["defence"]:
        yield "The answers that passed need the defences too: serve art_cl.load_update(folder), not the weights alone."


def notes(result: Result) -> Iterator[str]:
    if len(result["history"]) > 1:
        yield "Intervals widen each time that a test set judges a batch, so that all verdicts together hold at 95%."
    if not all(task.get("vetoes", True) for task in result["tasks"]):
        yield (
            "A supplier's samples may be poison, and the model has memorised those that it was trained on, so they "
            "never veto. To protect a batch's task, give held-out samples of your own with --add-test-set."
        )
    yield from verdict.notes(result)


def _worst(entry: dict[str, Any]) -> dict[str, Any]:
    own = (task for task in entry["tasks"] if task.get("vetoes", True))
    return max(own, key=lambda task: (not task["passed"], not task["rows_needed"], task["interval"][1]))


def _history(result: Result) -> Table:
    rows = [
        [str(number), entry["batch"], entry["verdict"], _worst(entry)["name"], points_lost(_worst(entry))]
        for number, entry in enumerate(result["history"], 1)
    ]
    return Table(
        "history", "Every update so far", ["", "batch", "verdict", "worst task", "points lost"], rows, labels=4
    )
