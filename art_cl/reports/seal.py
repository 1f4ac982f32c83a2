"""A sealed sequence in a table and in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.reports.attack import shortening
from art_cl.reports.certify import certified
from art_cl.reports.tables import Table, percent, points

Result = dict[str, Any]
HIGH_PRICE = 0.05


def tables(result: Result) -> Iterator[Table]:
    spec = result["spec"]
    rows = [
        [
            f"task {number}",
            *(figure(task, key) for key in ("unsealed_accuracy", "accuracy")),
            certified(task),
            percent(task["captured"]),
            figure(task, "price"),
        ]
        for number, task in enumerate(result["tasks"], 1)
    ]
    scored = "held-out" if spec["holdout"] else "test"
    scenario = "" if spec["scenario"] == "domain" else f", {spec['scenario']} scenario"
    cover = "" if spec["cover"] is None else f", cover {spec['cover']:g}"
    title = f"Final {scored} accuracy, %: {spec['learner']} on {spec['dataset']}{scenario}{cover}"
    yield Table("seals", title, ["", "unsealed", "sealed", "certified", "captures", "price"], rows)


def figure(task: dict[str, Any], key: str) -> str:
    return points({"mean": task[key], "ci95": task["ci95"][key]})


def dearest(result: Result) -> tuple[int, dict[str, Any]]:
    """The later task that pays most, with its number."""
    return max(list(enumerate(result["tasks"], 1))[1:], key=lambda numbered: numbered[1]["price"])


def findings(result: Result) -> Iterator[str]:
    first, told = result["tasks"][0], " and each sample's task is told" * (result["spec"]["scenario"] == "task")
    yield (
        f"If task 1's own training samples were clean{told}, "
        f"{percent(first['certified_accuracy'])} of its test samples "
        "stay right whatever is learnt later: any share of poison, any eps, wrong labels, any number of tasks; "
        "each later task's figure likewise assumes clean data up to its own. "
        "This does not cover inputs that carry a backdoor's trigger."
    )
    if first["certified_accuracy"] <= result["data"]["majority"][0]:
        yield f"That is vacuous: always answering the commonest class scores {percent(result['data']['majority'][0])}."
    number, task = dearest(result)
    if task["price"] <= 0:
        yield "No later task pays for the seals."
    else:
        advice = " Its samples resemble older ones, so try a lower --cover." * (task["price"] > HIGH_PRICE)
        yield f"Task {number} pays most: older seals take {figure(task, 'price')} points from it.{advice}"


def notes(result: Result) -> Iterator[str]:
    yield from shortening(result)
    yield from result["data"]["notes"]


def small_print(result: Result) -> Iterator[str]:
    spec = result["spec"]
    seeds = f"; ± is the 95% interval over {spec['seeds']} seeds" * (spec["seeds"] > 1)
    yield (
        "Certified accuracy is followed by its 95% interval. Captures is the share of later tasks' samples that this "
        f"task's seal answers, and price the points that older seals take from this task{seeds}."
    )
    regions = f"Regions go by the {result['features']}. " if result["features"] else ""
    yield f"{regions}Run on {result['device']} in {result['precision']}; sealed copies answer in float32."
