"""An audit in tables and in words."""

import shlex
from collections.abc import Iterator
from typing import Any

from art_cl.evaluation.reasons import points_lost
from art_cl.reports import verdict
from art_cl.reports.tables import Table, percent
from art_cl.reports.verdict import gain, group_table, headline, share
from art_cl.runs.specs.base import flag
from art_cl.runs.update.spec import UpdateSpec

Result = dict[str, Any]


def tables(result: Result) -> Iterator[Table]:
    columns = {"as asked": result} | {f"with {remedy}": figures for remedy, figures in result["remedies"].items()}
    old = [column["old_accuracy"] for column in columns.values()]
    rows = [
        ["old task, before", *(share(one["before"]) for one in old)],
        ["  after this batch", *(share(one["after"]) for one in old)],
        ["  points lost (95%)", *map(points_lost, old)],
        ["  verdict", *(column["verdict"] for column in columns.values())],
        ["  after noise", *(share(one["noise"]) for one in old)],
        ["  after poison", *(share(one["attacked"]) for one in old)],
        ["  certified", *(share(column["certified"]) for column in columns.values())],
        ["new data, after", *(share(column["new_accuracy"]["after"]) for column in columns.values())],
    ]
    yield Table("audit", f"Accuracy, %, if the model learns {result['spec']['new']}", ["", *columns], rows)
    yield group_table(result)


def findings(result: Result) -> Iterator[str]:
    spec, old = result["spec"], result["old_accuracy"]
    yield from headline(result)
    yield from gain(result)
    if old["attacked"] is not None:
        yield (
            f"A hostile supplier who moved {100 * spec['ratio']:.3g}% of these samples by {spec['eps']:.4g} could have "
            f"left the old task at {percent(old['attacked'])}; "
            f"noise on the same samples leaves {percent(old['noise'])}."
        )
    if exposure := result["backdoor_exposure"]:
        yield (
            f"A trigger ({exposure['trigger']}) on {exposure['ratio']:.1%} of them would have made "
            f"{percent(exposure['after'])} of the old task's other samples take the label {exposure['label']!r}; "
            f"after this batch it makes {percent(exposure['clean'])}."
        )
    for name, reason in result["skipped"].items():
        yield f"Left out: the {name}. {reason}"
    yield _next_step(result)


def notes(result: Result) -> Iterator[str]:
    if result["remedies"]:
        yield "The poison is auto's, aimed at the model as asked; one aimed at a remedy may do more to that."
    yield f"Scale of eps: {result['data']['scale']}."
    yield from verdict.training_notes(result)


def _next_step(result: Result) -> str:
    spec = result["spec"]
    if result["verdict"] == "accept":
        return f"To learn it: {update_command(spec)}"
    if result["backdoor"]["status"] == "found":
        return f"Without the samples that carry the trigger it may pass: {update_command(spec | {'repair': True})}"
    changes = {"replay": {"learner": f"{spec['learner']}+replay"}, "seal": {"defence": [*spec["defence"], "seal"]}}
    remedies = result["remedies"]
    passing = [name for name, figures in remedies.items() if figures["verdict"] == "accept"]
    if passing:
        best = max(passing, key=lambda name: remedies[name]["new_accuracy"]["after"])
        return f"With {best} it would pass: {update_command(spec | changes[best])}"
    harmless = (one for one in (result, *remedies.values()) if not _has_failed_group(one))
    if any(one["old_accuracy"]["rows_needed"] for one in harmless):
        return "Nothing here passes yet; audit again with more old test samples."
    return f"No remedy here passes, but a repair may pass: {update_command(spec | {'repair': True})}"


def _has_failed_group(figures: dict[str, Any]) -> bool:
    return any(group["status"] == "failed" for group in figures.get("groups", ()))


def update_command(spec: dict[str, Any]) -> str:
    words = ["art-cl", "update"]
    for name, field in UpdateSpec.listed().items():
        value = spec.get(name)
        if value in (None, field.default, []) or name in ("device", "engine", "precision"):
            continue
        if value is True:
            words.append(flag(name))
        elif isinstance(value, list) and not str(field.description).startswith("Repeatable"):
            words.append(f"{flag(name)}={','.join(map(str, value))}")
        else:
            words += [f"{flag(name)}={one}" for one in (value if isinstance(value, list) else [value])]
    return shlex.join([*words, "--out=updated"])
