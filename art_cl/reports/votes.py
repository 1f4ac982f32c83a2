"""The radii of a vote, in tables and in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from art_cl.reports.attack import shortening
from art_cl.reports.certify import certified
from art_cl.reports.tables import Table, percent

Result = Mapping[str, Any]
_ONE_SAMPLE = {
    "neighbours": "One poisoned sample is one that is added, removed or replaced, in any task and under any label.",
    "ranks": (
        "One poisoned sample is one that is added or removed, in any task and under any label; a replaced one counts "
        "twice."
    ),
    "partitions": (
        "One poisoned sample is one that is added or removed, in any task and under the label of any of the data's "
        "classes; a replaced one counts twice."
    ),
}


def tables(result: Result) -> Iterator[Table]:
    spec, header = result["spec"], ["poisoned samples", "certified (95%)", "worst class"]
    rows = [
        [
            f"{entry['poisoned']:,}",
            certified(entry),
            percent(min(share for share in entry["by_class"] if share is not None)),
            *[percent(entry.get("most_success"))] * bool(result["backdoor"]),
        ]
        for entry in result["curve"]
    ]
    scored = "held-out" if spec["holdout"] else "test"
    title = f"Certified {scored} accuracy: {spec['learner']} on {spec['dataset']}"
    yield Table("radii", title, [*header, *["backdoor's most success"] * bool(result["backdoor"])], rows)
    if len(result["tasks"]) > 1:
        yield _by_task(result)


def _by_task(result: Result) -> Table:
    header = ["", "accuracy", "median radius", *(f"at {entry['poisoned']:,}" for entry in result["curve"][1:])]
    rows = [
        [
            *(f"task {number}", percent(task["accuracy"]), radius(task)),
            *(percent(entry["certified_accuracy"]) for entry in task["curve"][1:]),
        ]
        for number, task in enumerate(result["tasks"], 1)
    ]
    return Table("tasks", "By task, after the last", header, rows)


def radius(figures: Result) -> str:
    return "–" if figures["median_radius"] is None else f"{figures['median_radius']:,}"


def findings(result: Result) -> Iterator[str]:
    accuracy = f"The accuracy is {percent(result['accuracy'])}"
    if result["median_radius"] is None:
        yield f"{accuracy}; fewer than half of the test samples are certified, even without poison."
    else:
        yield f"{accuracy}, and half of the test samples stay right under any {radius(result)} poisoned samples."
    yield _ONE_SAMPLE[result["voters"]]
    if result["accuracy"] <= min(result["data"]["majority"]):
        yield "That is vacuous: always answering the commonest class scores as much."


def notes(result: Any) -> Iterator[str]:
    if found := result["backdoor"]:
        yield f"The backdoor's label is {found['label']!r}, and its trigger {found['trigger']}."
    yield from shortening(result)
    yield from result["data"]["notes"]


def small_print(result: Result) -> Iterator[str]:
    for entry in result["curve"]:
        shares = zip(entry["by_class"], result["data"]["classes"], strict=True)
        ranked = sorted((share, name) for share, name in shares if share is not None)
        listed = ", ".join(f"{name!r} {percent(share)}" for share, name in ranked)
        yield f"Certified at {entry['poisoned']:,} poisoned samples, by class: {listed}."
