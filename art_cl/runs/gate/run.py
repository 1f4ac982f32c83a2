"""A gate: run both models on the user's held-out samples, and hand their answers to the verdict. It trains nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data.labels import indices_of
from art_cl.data.sampling import stratified_order
from art_cl.errors import InputError
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.groups import check_groups
from art_cl.evaluation.overlap import check_unseen, independent_samples, note_on_copies
from art_cl.evaluation.verdict import judge
from art_cl.files import check_can_make, to_json, write_folder
from art_cl.progress import Meter, Progress, Tick, reporting, silent
from art_cl.runs.gate.backdoor import search_batch
from art_cl.runs.gate.evidence import Evidence
from art_cl.runs.gate.looks import count_look, looks_in
from art_cl.runs.gate.pair import Pair
from art_cl.runs.gate.spec import GateSpec
from art_cl.runs.results import RESULT, Figures, Result, heading
from art_cl.runs.specs.base import flag, without_unused
from art_cl.runs.verdict_files import verdict_files
from art_cl.runs.verdict_result import OLD_TASK

_SAMPLES_FOR_THE_GAIN = 500


def gate(
    before: Any,
    after: Any,
    x_test: Any,
    y_test: Any = None,
    *,
    batch: Any = None,
    x_train: Any = None,
    slices: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Result:
    """Judge an update, whatever trained it.

    :param before: the model that stands: a torch module, an ART classifier, any object with `predict`, a function, an
        array of its labels or scores for `x_test`, or anything that `art-cl gate --before` takes.
    :param after: the updated model, in any of these forms.
    :param x_test: your own held-out samples: an array, a tensor, a DataFrame, sparse rows, or a list of texts, images
        or `Path`s of images; or a torch `Dataset` or a Hugging Face data set, which is read as needed. None will do if
        both models are arrays.
    :param y_test: their labels: names, indices or one-hot rows. A data set brings its own.
    :param batch: the samples that the update learnt and their labels, as a pair or a data set, in which to search for a
        backdoor's trigger.
    :param x_train: further clean samples, which help that search.
    :param slices: columns by name, each with one value for each test sample. Every value is tested as a group.
    :param out: a new folder for the result, which `art-cl report` turns into a page.
    :param verbose: draw a progress bar.
    :param settings: any other flag of `art-cl gate`, such as `tolerance`, `protect`, `classes` or `looks`.
    :return: the result, with `accepted`, `reasons`, `groups`, `flipped` and `to_frame()`.
    :raises InputError: if a model cannot answer the samples, or the earlier one does not know its task.

    >>> y = np.arange(1000) % 2
    >>> verdict = gate(y, np.where(np.arange(1000) < 100, 1 - y, y), None, y)
    >>> verdict.accepted, verdict.negative_flips
    (False, 0.1)
    """
    columns = {} if slices is None else dict(slices)
    spec = GateSpec(before=before, after=after, slice=tuple(columns), **settings)
    _check(spec, out)
    with reporting("Gate", silent, verbose) as report:
        return _judged(spec, Evidence.of_arrays(x_test, y_test, batch, x_train, columns), out, report)


def run_gate(
    spec: GateSpec, *, out: str | Path | None = None, progress: Progress = silent, verbose: bool = False
) -> Result:
    """Judge an update on data in files, as `art-cl gate` does.

    :param spec: the settings.
    :param out: a new folder for the result and the list of samples that went from right to wrong.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :return: the result, as for `gate`.
    :raises InputError: for settings, data or models that cannot be used.
    """
    if spec.old is None:
        raise InputError("--old is required.")
    _check(spec, out)
    with reporting("Gate", progress, verbose) as report:
        return _judged(spec, Evidence.of_files(spec), out, report)


def _check(spec: GateSpec, out: str | Path | None) -> None:
    for name in ("before", "after"):
        if getattr(spec, name) is None:
            raise InputError(f"{flag(name)} is required.")
    without_unused([spec])
    if spec.looks:
        looks_in(Path(spec.looks))
    if out is not None:
        check_can_make(Path(out))


def _judged(spec: GateSpec, evidence: Evidence, out: str | Path | None, progress: Progress) -> Result:
    check_groups([evidence.test], evidence.classes, spec.protect)
    pair = Pair.of(spec, evidence)
    pair = pair.with_spaces_settled() if spec.old else pair
    evidence, test, batch = pair.evidence, pair.evidence.test, pair.evidence.batch
    # Beside stored predictions, a table's columns need not be all that tells its samples apart.
    has_samples = not all(one.stored for one in pair.predictors)
    counted = independent_samples(test.x, evidence.trusted) if has_samples else np.arange(len(test))
    if batch and has_samples:
        check_unseen(test.x, batch.x, OLD_TASK)
    meter = Meter(progress, len(test) + 2 * _SAMPLES_FOR_THE_GAIN * bool(batch))
    before, after = pair.answers_to_test_set(meter.begin("Running both models", len(test)))
    added = pair.added_classes(before, after)
    notes = [*pair.notes(), *note_on_copies(len(test) - len(counted), OLD_TASK)]
    # What the earlier model could not know would count as gains, and hide losses.
    old = counted[~np.isin(test.y[counted], added)]
    samples = test if len(old) == len(test) else test.take(old)
    protect = [name for name in spec.protect if indices_of(np.array([name]), evidence.classes)[0] not in added]
    if len(added):
        check_groups([samples], evidence.classes, protect)
    gain = _gain(pair, meter.begin("Running both models on the batch", _SAMPLES_FOR_THE_GAIN * bool(batch)))
    meter.begin("Searching the batch for a trigger", _SAMPLES_FOR_THE_GAIN * bool(batch))
    backdoor = search_batch(pair)
    look = count_look(Path(spec.looks), before == test.y, after == test.y) if spec.looks else 1
    compared = Comparison(OLD_TASK, samples, before[old] == samples.y, after[old], look)
    figures = judge([compared], pair.classes, spec.tolerance, spec.group_tolerance, protect, backdoor.record)
    listed = {evidence.classes[label] for label in np.setdiff1d(np.arange(len(evidence.classes)), added)}
    figures["groups"] = [group for group in figures["groups"] if group["samples"] or group["name"] in listed]
    result = Result.of(
        _heading(pair, notes) | figures,
        old_accuracy={key: figures["tasks"][0][key] for key in ("before", "after")},
        new_accuracy=gain,
        new_classes=[_new_class(evidence.classes[label], after[test.y == label] == label) for label in added],
    )
    if out is not None:
        write_folder(Path(out), verdict_files(result, compared, backdoor) | {RESULT: to_json(result).encode()})
    return result


def _gain(pair: Pair, tick: Tick) -> Figures | None:
    samples = pair.evidence.batch_test or pair.evidence.batch
    if not (samples and pair.can_run):
        return None
    few = samples.take(stratified_order(samples.y)[:_SAMPLES_FOR_THE_GAIN])
    before, after = (float(np.mean(answers == few.y)) for answers in pair.answers(few.x, tick))
    return {"before": before, "after": after, "held_out": pair.evidence.batch_test is not None, "samples": len(few)}


def _new_class(name: str, right: np.ndarray) -> Figures:
    return {"name": name, "samples": len(right), "after": float(right.mean()) if len(right) else None}


def _heading(pair: Pair, notes: list[str]) -> Figures:
    models = dict(zip(("before", "after"), pair.predictors, strict=True))
    spec = pair.spec.values | {"device": max(one.device for one in pair.predictors), "precision": "the models' own"}
    spec |= {name: f"a {type(spec[name]).__name__} in Python" for name in models if not isinstance(spec[name], str)}
    data = pair.evidence.describe()
    data["notes"] += notes
    return heading("gate", spec, data) | {"fingerprints": {name: one.fingerprint for name, one in models.items()}}
