"""An update: learn a batch, and keep the new model only if every earlier task passes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from art_cl.data.batch import check_unseen
from art_cl.data.splits import stratified_order
from art_cl.defences.chain import Chain
from art_cl.devices import find_device, repeatable
from art_cl.errors import InputError
from art_cl.files import check_can_make, write_folder
from art_cl.progress import Meter, Progress, shown, silent
from art_cl.runs.audit.case import Case, right
from art_cl.runs.audit.inheritance import check_unchanged, handed_on, trust
from art_cl.runs.audit.memory import STATE, Remembered, Witness
from art_cl.runs.audit.verdict import class_accuracies, judged, verdict_on
from art_cl.runs.audit_spec import UpdateSpec
from art_cl.runs.results import RESULT, UpdateResult, read_result, to_json
from art_cl.runs.settings import without_idle

WEIGHTS = "weights.safetensors"
_OWN_ROWS = 5000  # that witness for a batch without a test part


def run_update(
    spec: UpdateSpec,
    out: str | Path,
    *,
    data_dir: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
) -> UpdateResult:
    """Make the new folder `out`, whole or not at all. If the batch is rejected, it carries the model as it was."""
    device, folder = find_device(spec.device), Path(out)
    without_idle([spec])
    _check_outside(folder, (spec.old, spec.new, spec.from_))
    check_can_make(folder)
    with shown("Update", progress, verbose) as report, repeatable():
        case, model, witnesses = _resumed(spec, device, report) if spec.from_ else _begun(spec, data_dir, report)
        result = UpdateResult(_heading(case))
        updated = model.fork()
        updated.learn(case.lesson, Meter(report, 1).begin("Learning the batch", 1))
        result |= _figures(case, model, updated, witnesses)
        files = {}
        if result.verdict == "accept":
            model, witnesses = updated, [*witnesses, _witness_of_batch(case, updated, result.spec["new"])]
            files[WEIGHTS] = _plain_weights(model)
        files[STATE] = Remembered.of(model, witnesses, case.data).packed()
    entry = {key: result[key] for key in ("verdict", "fingerprints", "tasks", "new_accuracy")}
    earlier = read_result(spec.from_).history if spec.from_ else []
    result["history"] = [*earlier, {"batch": result.spec["new"], "tolerance": spec.tolerance, **entry}]
    write_folder(folder, files | {RESULT: to_json(result).encode()})
    trust(result.spec)
    return result


def _begun(spec: UpdateSpec, data_dir: str | Path | None, progress: Progress) -> tuple[Case, Chain, list[Witness]]:
    case = Case.first(spec, data_dir, progress)
    model, (_, _, x, y) = case.with_old_task_closed(), case.data.tasks[0]
    return case, model, [Witness("the old task", x, y, case.right_as_given, is_held_out=True)]


def _resumed(spec: UpdateSpec, device: torch.device, progress: Progress) -> tuple[Case, Chain, list[Witness]]:
    folder = Path(str(spec.from_))
    remembered = Remembered.read(folder, device)
    case = Case.after(spec, remembered.like, progress)
    check_unchanged(_heading(case)["spec"], folder)
    for witness in remembered.witnesses:
        if witness.is_held_out:
            check_unseen(witness.x, case.batch, witness.name)
    return case, remembered.restore(case.blueprint.build(spec.seed)), remembered.witnesses


def _heading(case: Case) -> dict[str, Any]:
    heading = case.heading("update")
    return heading | {"spec": handed_on(heading["spec"])}


def _figures(case: Case, model: Chain, updated: Chain, witnesses: list[Witness]) -> dict[str, Any]:
    tasks, now = [], [right(updated, witness.x, witness.y) for witness in witnesses]
    for witness, flags in zip(witnesses, now, strict=True):
        witness.looks += 1
        figures = judged(witness.right_when_learnt, flags, case.spec.tolerance, witness.looks)
        tasks.append({"name": witness.name, "held_out": witness.is_held_out, **figures})
    before, after = (float(right(one, *case.batch.task[2:]).mean()) for one in (model, updated))
    first = witnesses[0]
    return {
        "verdict": verdict_on(tasks),
        "old_accuracy": {"before": tasks[0]["before"], "after": tasks[0]["after"], "attacked": None},
        "new_accuracy": {"before": before, "after": after, "held_out": case.batch.has_test_rows},
        "by_class": class_accuracies(first.right_when_learnt, now[0], first.y, len(case.data.classes)),
        "tasks": tasks,
    }


def _witness_of_batch(case: Case, model: Chain, name: str) -> Witness:
    _, _, x, y = case.batch.task
    rows = slice(None) if case.batch.has_test_rows else stratified_order(y)[:_OWN_ROWS]
    return Witness(name, x[rows], y[rows], right(model, x[rows], y[rows]), case.batch.has_test_rows)


def _plain_weights(model: Chain) -> bytes:
    state = model.classifier.model.state_dict()
    return save({name: one.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, one in state.items()})


def _check_outside(folder: Path, inputs: Iterable[Any]) -> None:
    for given in inputs:
        if isinstance(given, str) and folder.resolve().is_relative_to(Path(given).resolve()):
            raise InputError(f"{folder} lies in the input {given}, which is never changed; choose another --out.")
