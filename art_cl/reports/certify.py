"""A certify result in a table and in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from art_cl.reports.tables import Table, percent

Result = dict[str, Any]
_LISTED_CLASSES = 10


def tables(result: Result) -> Iterator[Table]:
    spec, spaces = result["spec"], dict(result["spaces"])
    sound = spec["protocol"] == "sound"
    if not sound:
        spaces["mapped, labels shuffled"] = result["shuffled_label_control"]
    columns = list(spaces.values())
    rows = [
        ["clean samples, norm cap", *(f"{space['clean_rows']:,}, {space['norm_cap']:g}" for space in columns)],
        ["clean loss", *(f"{space['clean_loss']:.4f}" for space in columns)],
        ["test accuracy", *(percent(space["test_accuracy"]) for space in columns)],
        ["  majority baseline", *(percent(space["majority"]) for space in columns)],
        ["  worst class", *(_worst(space["class_accuracy"]) for space in columns)],
        ["honest samples accepted", *(percent(space["honest_acceptance"]) for space in columns)],
    ]
    if sound:
        rows.append(
            ["test samples examined", *(f"{space['certified_rows']:,} of {space['test_rows']:,}" for space in columns)]
        )
    for entries in zip(*(space["budgets"] for space in columns), strict=True):
        rows.append([f"budget {entries[0]['budget']:g}: bound", *map(bound, entries)])
        rows.append(["  attack's loss", *(f"{entry['attack_loss']:.4f}" for entry in entries)])
        if sound:
            rows.append(["  certified accuracy", *map(certified, entries)])
            rows.append(["  in the worst class", *(_worst(one.get("certified_by_class", ())) for one in entries)])
    mapping = "no map" if spec["target"] == "none" else f"mapped to {spec['target']}"
    yield Table("bounds", f"{spec['source']}, {mapping}" + ("" if sound else ", as published"), ["", *spaces], rows)


def _worst(shares: Sequence[float | None]) -> str:
    return percent(min((share for share in shares if share is not None), default=None))


def bound(entry: dict[str, Any]) -> str:
    """Rounded up, so that the printed bound is true too."""
    return f"{math.ceil(entry['upper_bound'] * 1e4) / 1e4:.4f}" + " vacuous" * entry["vacuous"]


def certified(entry: dict[str, Any]) -> str:
    if entry["certified_accuracy"] is None:
        return "–"
    low, high = entry["certified_interval"]
    return f"{percent(entry['certified_accuracy'])} ({math.floor(100 * low)}–{math.ceil(100 * high)})"


def final_space(result: Result) -> dict[str, Any]:
    return result["spaces"].get("mapped", result["spaces"]["source"])


def findings(result: Result) -> Iterator[str]:
    space = final_space(result)
    if result["spec"]["protocol"] == "paper":
        yield (
            "These figures guarantee nothing: the published map reads each sample's label, so it cannot classify "
            f"a new sample, and it scores {percent(result['shuffled_label_control']['test_accuracy'])} "
            "with the labels shuffled."
        )
    else:
        yield _guarantee(space)
    yield (
        "Clean-only accuracy, of a linear model that takes no outside samples and so has nothing to poison: "
        f"{percent(result['clean_only_accuracy'])}" + _baseline(space) + "."
    )


def notes(result: Result) -> Iterator[str]:
    if result["spec"]["protocol"] == "sound":
        yield "Certified accuracy is followed by its 95% interval."
    if final_space(result)["class_accuracy"]:
        yield _by_class(result)
    if len(result["data"]["classes"]) > 2:
        yield "Losses and bounds are means over one head a class."
    for data in (result["data"], result["target_data"]):
        yield from data["notes"] if data else ()


def _baseline(space: dict[str, Any]) -> str:
    majority = space["majority"]
    return "" if majority is None else f"; always answering the commonest class scores {percent(majority)}"


def _by_class(result: Result) -> str:
    pairs = list(zip(result["data"]["classes"], final_space(result)["class_accuracy"], strict=False))
    lowest = sorted((pair for pair in pairs if pair[1] is not None), key=lambda pair: pair[1])[:_LISTED_CLASSES]
    listed = ", ".join(f"{name} {percent(share)}" for name, share in lowest)
    return f"Test accuracy by class, lowest first: {listed}{', …' * (len(pairs) > _LISTED_CLASSES)}."


def _guarantee(space: dict[str, Any]) -> str:
    useful = [entry for entry in space["budgets"] if not entry["vacuous"]]
    if not useful:
        return "Every bound is vacuous, no better than a model that ignores its input, so nothing is guaranteed."
    entry = max(useful, key=lambda one: (one["certified_accuracy"] > 0, one["budget"]))
    return (
        f"If the training samples are clean and at most {entry['outside_rows']:,} outside samples "
        f"(budget {entry['budget']:g}) are ever added through the filter, no poison can push this linear head's loss "
        f"on its clean samples above {bound(entry)}, and {percent(entry['certified_accuracy'])} of the "
        f"{space['certified_rows']:,} test samples examined stay correct; "
        "for a continual learner, certify with --dataset."
    )
