"""An update: learn a batch, and keep the new model only if it passes on the user's held-out samples."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from art_cl.components import Component
from art_cl.data.batch import load_batch
from art_cl.data.readers import some
from art_cl.devices import find_device, repeatable
from art_cl.errors import InputError
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.verdict import overall_test
from art_cl.execution.folders import EXHIBITS, packed_arrays
from art_cl.files import check_can_make, remove_abandoned_folders, to_json, write_folder
from art_cl.progress import Meter, Progress, reporting, silent
from art_cl.runs.batch.case import Case, Judgement
from art_cl.runs.batch.holdout import HoldoutSet
from art_cl.runs.results import RESULT, Result, read_result
from art_cl.runs.specs.base import without_unused
from art_cl.runs.update.repair import OldSamples, Repair, Repaired
from art_cl.runs.update.resume_settings import check_unchanged, handed_on, trust
from art_cl.runs.update.spec import UpdateSpec
from art_cl.runs.update.state import STATE, UpdateState
from art_cl.runs.update.weights_files import weights_files
from art_cl.runs.verdict_files import verdict_tables
from art_cl.runs.verdict_result import OLD_TASK


def run_update(
    spec: UpdateSpec,
    out: str | Path,
    *,
    data_dir: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
) -> Result:
    """Learn a batch, and keep the new model only if it passes, as `art-cl update` does.

    :param spec: the settings.
    :param out: a new folder, which appears whole or not at all. After a rejection it carries the model as it was.
    :param data_dir: the folder of the built-in data sets.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :return: the result, with its `verdict`, the `reasons` and the `history`.
    :raises InputError: for settings, data or weights that cannot be used, before any training.
    """
    device, folder = find_device(spec.device), Path(out)
    without_unused([spec])
    _check_outside(folder, (spec.old, spec.new, spec.from_, *spec.add_test_set))
    check_can_make(folder)
    remove_abandoned_folders(folder.resolve().parent)
    with reporting("Update", progress, verbose) as report, repeatable():
        case, model, earlier = _resumed(spec, device, report) if spec.from_ else _begun(spec, data_dir, report)
        kept, added = _without_retired(earlier, spec), _added(spec, case, model, report)
        sets = _checked([*kept, *added], case)
        result = Result(_heading(case))
        result.data["notes"] += [note for one in sets for note in one.notes()]
        case, updated, learnt, result["repair"] = _updated(spec, case, model, sets, report)
        figures, exhibits = _figures(case, model, updated, sets, learnt)
        result |= figures
        result["votes"] = not spec.is_trained
        files = verdict_tables(result) | {EXHIBITS: packed_arrays(exhibits)}
        if result.verdict == "accept":
            model = updated
            files |= weights_files(model.first.model, case.config) if spec.is_trained else {}
            if model.seals and not case.config.build(spec.seed).seals:  # a repair has added the seal
                sealed = replace(case.config, defences=(*case.config.defences, Component.of("defence", "seal")))
                result["spec"] = handed_on(result.spec | {"defence": sealed.recorded()["defence"]})
            sets = [*kept, *(one.learnt_by(model) for one in added)]
        sets = [replace(one, looks=one.looks + one.vetoes) for one in sets]
        if result.verdict == "accept":
            sets.append(HoldoutSet.of_supplier(result.spec["new"], case.batch, model))
        files[STATE] = UpdateState.of(model, sets, case.data).packed()
    entry = {key: result[key] for key in ("verdict", "reasons", "fingerprints", "tasks", "new_accuracy")}
    history = read_result(spec.from_).history if spec.from_ else []
    result["history"] = [*history, {"batch": result.spec["new"], "tolerance": spec.tolerance, **entry}]
    result = Result.of(result)
    write_folder(folder, files | {RESULT: to_json(result).encode()})
    trust(result.spec)
    return result


def _updated(
    spec: UpdateSpec, case: Case, model: ContinualModel, sets: list[HoldoutSet], progress: Progress
) -> Repaired:
    if spec.repair:
        smallest = min((one for one in sets if one.vetoes), key=lambda one: len(one.samples))
        return Repair(case, model, OldSamples.of(case, sets, progress), smallest).run(progress)
    updated, batch = model.fork(), case.batch.task.train
    updated.learn(batch, Meter(progress, 1).begin("Learning the batch", 1))
    return Repaired(case, updated, np.arange(len(batch)), None)


def _begun(
    spec: UpdateSpec, data_dir: str | Path | None, progress: Progress
) -> tuple[Case, ContinualModel, list[HoldoutSet]]:
    case = Case.first(spec, data_dir, progress)
    return case, case.with_old_task_closed(), [case.old_test_set]


def _resumed(
    spec: UpdateSpec, device: torch.device, progress: Progress
) -> tuple[Case, ContinualModel, list[HoldoutSet]]:
    folder = Path(str(spec.from_))
    remembered = UpdateState.read(folder, device)
    case = Case.after(spec, remembered.like, progress)
    check_unchanged(_heading(case)["spec"], folder)
    return case, *remembered.restore(case.config.build(spec.seed))


def _without_retired(sets: list[HoldoutSet], spec: UpdateSpec) -> list[HoldoutSet]:
    retired, names = [OLD_TASK if name == "old" else name for name in spec.retire_test_set], [one.name for one in sets]
    for name in retired:
        if name not in names:
            raise InputError(f"There is no test set {name!r} to retire, only {some(names)}.")
    return [one for one in sets if one.name not in retired]


def _added(spec: UpdateSpec, case: Case, model: ContinualModel, progress: Progress) -> list[HoldoutSet]:
    """Each is first judged against the model that stands, and afterwards against the one that this update leaves."""
    tasks = {
        path: load_batch(path, case.data, progress, case.encoded, **spec.reading).task for path in spec.add_test_set
    }
    return [HoldoutSet.of_user(path, task, model) for path, task in tasks.items()]


def _checked(sets: list[HoldoutSet], case: Case) -> list[HoldoutSet]:
    own = [one.name for one in sets if one.vetoes]
    if not own:
        raise InputError("No test set of your own would be left to judge the batch; give one with --add-test-set.")
    for name in own:
        if own.count(name) > 1:
            raise InputError(f"There is a test set {name!r} already; to replace it, give --retire-test-set too.")
    case.check_can_judge(sets)
    return sets


def _heading(case: Case) -> dict[str, Any]:
    heading = case.heading("update")
    return heading | {"spec": handed_on(heading["spec"])}


def _figures(
    case: Case, model: ContinualModel, updated: ContinualModel, sets: list[HoldoutSet], learnt: np.ndarray
) -> Judgement:
    own, suppliers = ([one for one in sets if one.vetoes == vetoes] for vetoes in (True, False))
    figures, exhibits = case.judged(own, model, updated, learnt)
    reported = [overall_test(one.compared_with(updated), case.spec.tolerance) for one in suppliers]
    tests = zip([*own, *suppliers], [*figures["tasks"], *reported], strict=True)
    before, after = (one.accuracy(case.batch.task.test) for one in (model, updated))
    figures |= {
        "tasks": [test | {"held_out": one.is_held_out, "vetoes": one.vetoes} for one, test in tests],
        "old_accuracy": {key: figures["tasks"][0][key] for key in ("before", "after")} | {"attacked": None},
        "new_accuracy": {"before": before, "after": after, "held_out": case.batch.has_test_samples},
    }
    return Judgement(figures, exhibits)


def _check_outside(folder: Path, inputs: Iterable[Any]) -> None:
    for given in inputs:
        if isinstance(given, str) and folder.resolve().is_relative_to(Path(given).resolve()):
            raise InputError(f"{folder} lies in the input {given}, which is never changed; choose another --out.")
