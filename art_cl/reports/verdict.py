"""What the reports of gates, audits and updates share."""

from collections.abc import Iterator, Mapping
from typing import Any

from art_cl.data.readers import some
from art_cl.evaluation.reasons import blocks, points_lost
from art_cl.reports.tables import Table, percent, points

Result = dict[str, Any]
Figures = dict[str, Any]
_LISTED_GROUPS = 12
STATUSES = {"failed": "fail", "too-few": "too few samples", "passed": "pass", None: "–"}


def share(value: float | None) -> str:
    return "–" if value is None else points({"mean": value, "ci95": None})


def outcome(task: Figures, tolerance: float) -> str:
    if not task.get("vetoes", True):
        return "reported only"
    return "pass" if task["passed"] else "too few samples" if task["interval"][0] <= tolerance / 100 else "fail"


def judging_sets(result: Result) -> list[Figures]:
    tasks = result.get("tasks") or [{"name": "the old task", **result["old_accuracy"]}]
    return [task for task in tasks if task.get("vetoes", True)]


def worst_groups(result: Result, most: int) -> list[Figures]:
    """Those that block come first, then those that lost most. Each is named with its set, if there are several."""
    groups = sorted(result["groups"], key=lambda group: (not blocks(group), -(group["loss"] or 0)))[:most]
    has_several_sets = len(judging_sets(result)) > 1
    return [
        group | {"name": group["name"] + f" of {group['task']}" * has_several_sets + ", protected" * group["protected"]}
        for group in groups
    ]


def headline(result: Result) -> Iterator[str]:
    yield f"{result['verdict'].capitalize()}: {'; '.join(result['reasons'])}."
    yield from flips(result)
    yield from limits(result)


def flips(result: Result) -> Iterator[str]:
    if result["negative_flips"] is not None:
        yield f"{percent(result['negative_flips'])} of the test samples went from right to wrong."


def limits(result: Result) -> Iterator[str]:
    """What an acceptance does not show."""
    if result["verdict"] == "accept":
        if result["backdoor"]["status"] != "not-checked":
            yield search(result)
        yield f"Not checked: {'; '.join(_unchecked(result))}."


def search(result: Result) -> str:
    found = result["backdoor"]
    if found["status"] == "not-checked":
        return f"Backdoors were not checked{', as ' + found['why'] if 'why' in found else ''}."
    return f"The batch was searched for {found['searched']}, and none was shown to work as a trigger."


def group_table(result: Result) -> Table:
    def row(figures: Figures, samples: int | None, status: str) -> list[str]:
        lost = points_lost(figures) if figures["interval"] else share(figures["loss"])
        counted = "?" if samples is None else f"{samples:,}"
        return [figures["name"], counted, share(figures["before"]), share(figures["after"]), lost, status]

    groups = worst_groups(result, _LISTED_GROUPS)
    rows = [row(task, task["rows"], outcome(task, result["spec"]["tolerance"])) for task in judging_sets(result)]
    rows += [row(group, group["samples"], STATUSES[group["status"]]) for group in groups]
    which = "by group" if len(groups) == len(result["groups"]) else f"in the {len(groups)} groups that lost most"
    return Table(
        "groups", f"Accuracy {which}, %", ["", "samples", "before", "after", "points lost (95%)", "test"], rows
    )


def shown_flips(result: Result, exhibits: Mapping[str, Any]) -> list[Figures]:
    places = exhibits.get("flipped_places", range(min(_LISTED_GROUPS, len(result["flipped"]))))
    return [result["flipped"][place] for place in places]


def flipped_tables(result: Result, exhibits: Mapping[str, Any]) -> Iterator[Table]:
    """With their texts, where samples are no pictures."""
    header = ["sample", "label", "answer"]
    rows = [[str(one[key]) for key in header] for one in shown_flips(result, exhibits)]
    if (texts := exhibits.get("flipped")) is not None and texts.ndim == 1:
        header, rows = [*header, "content"], [[*row, text] for row, text in zip(rows, texts.tolist(), strict=True)]
    if rows:
        title = f"{len(rows)} of the {len(result['flipped']):,} samples that went from right to wrong; see flipped.csv"
        yield Table("flipped", title, header, rows, labels=len(header))


def gain(result: Result) -> Iterator[str]:
    if new := result["new_accuracy"]:
        samples = "test samples" if new["held_out"] else "own samples, as it has no test part,"
        yield f"On the batch's {samples} the model went from {percent(new['before'])} to {percent(new['after'])}."


def training_notes(result: Result) -> Iterator[str]:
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
    found = result["backdoor"]
    is_unsearched = found["status"] == "not-checked"
    yield "backdoors" + f", as {found.get('why')}" * ("why" in found) if is_unsearched else "triggers of other kinds"
    yield "harm within a group, or on data unlike the test samples"
