"""An update and those before it, in tables and in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.evaluation.reasons import points_lost
from art_cl.reports import verdict
from art_cl.reports.tables import Table, percent
from art_cl.reports.verdict import gain, group_table, headline, outcome, share

Result = dict[str, Any]
_REPAIRS = {
    "carriers": "dropped {carriers:,} samples that carry a trigger",
    "harmful": "dropped the {harmful:,} most harmful samples",
    "replayed": "replayed {replayed:,} old samples",
    "share_of_the_way": "took the weights {share_of_the_way:.0%} of the way",
    "sealed": "sealed the old task",
}


def tables(result: Result) -> Iterator[Table]:
    rows = [
        [
            task["name"],
            f"{task['rows']:,}",
            share(task["before"]),
            share(task["after"]),
            points_lost(task),
            outcome(task, result["spec"]["tolerance"]),
        ]
        for task in result["tasks"]
    ]
    header = ["task", "samples", "when learnt", "now", "points lost", "test"]
    yield Table("tasks", f"Accuracy, %, after learning {result['spec']['new']}", header, rows)
    yield group_table(result)
    if len(result["history"]) > 1:
        yield _history(result)


def findings(result: Result) -> Iterator[str]:
    yield from headline(result)
    yield from gain(result)
    if result["repair"]:
        yield from _repair(result["repair"])
    if result["verdict"] == "reject":
        yield "No weights were written. The folder carries the model as it was, so continue --from it."
        if not result["repair"]:
            yield "With --repair, an update keeps the most of the batch's gain that is safe."
    elif result["votes"]:
        yield "A vote has no weights: serve art_cl.load_update(folder), or write one file with art-cl export."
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
    yield from verdict.training_notes(result)


def _repair(repair: dict[str, Any]) -> Iterator[str]:
    steps, chosen_on = repair["steps"], repair["chosen_on"]
    done = [told.format(**steps) for step, told in _REPAIRS.items() if step in steps]
    if done:
        kept = "" if repair["gain_kept"] is None else f", and kept {repair['gain_kept']:.0%} of the gain"
        yield (
            f"The repair {', '.join(done)}. It took {repair['trainings']} trainings{kept}: without it the new data "
            f"would be at {percent(repair['new_accuracy_unrepaired'])}."
        )
    if repair["status"] != "repaired":
        found = "No repair was needed" if repair["status"] == "not-needed" else "No repair looked safe"
        yield f"{found} on {chosen_on['samples']:,} old samples outside the test set."
    if chosen_on["were_learnt"] and repair["status"] != "not-needed":
        yield "It was chosen on samples that the model has learnt; a validation part in --old would guide it better."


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
