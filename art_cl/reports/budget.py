"""The certificate with a budget, in a table and in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from art_cl.reports.attack import shortening
from art_cl.reports.certify import certified
from art_cl.reports.tables import Table, percent, points

Result = Mapping[str, Any]


def asked(result: Result) -> list[dict[str, Any]]:
    return [entry for entry in result["budgets"] if entry["budget"] in result["spec"]["budget"]]


def tables(result: Result) -> Iterator[Table]:
    spec, entries = result["spec"], asked(result)
    rows = [
        [f"task {place + 1}", percent(task["accuracy"]), *(certified(entry["tasks"][place]) for entry in entries)]
        for place, task in enumerate(result["tasks"])
    ]
    scored = "held-out" if spec["holdout"] else "test"
    title = f"Final {scored} accuracy: {spec['learner']} on {spec['dataset']}, {spec['scenario']} scenario"
    yield Table("budgets", title, ["", "accuracy", *(f"certified at {entry['budget']:g}" for entry in entries)], rows)


def findings(result: Result) -> Iterator[str]:
    for entry in asked(result):
        yield (
            f"Whatever is done to {100 * entry['budget']:g}% of each later class, under any labels, "
            f"{points(entry['old_tasks'])}% of the old tasks' test samples stay right, if their own data were clean."
        )
    if asked(result)[-1]["old_tasks"]["mean"] <= max(result["data"]["majority"][:-1]):
        yield "That is vacuous: always answering a task's commonest class scores as much."
    yield f"The average task ended at {points(result['average_accuracy'])}%."


def notes(result: Any) -> Iterator[str]:
    yield (
        "That share of each class's training samples may be removed, and as many added, all under one label if the "
        f"attacker likes: an old class's, a later one's or a new one. It holds for {result['spec']['learner']}. "
        "A task's figure assumes clean data up to its own, and is followed by its 95% interval."
    )
    yield from shortening(result)
    yield from result["data"]["notes"]
