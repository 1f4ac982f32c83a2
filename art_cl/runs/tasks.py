"""A spec to the tasks that its model learns."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from art_cl.data.batch import in_class_order
from art_cl.data.catalogue import data_folder
from art_cl.data.labels import indices_of
from art_cl.data.loading import GivenData, arranged, load_uncut
from art_cl.data.scenarios import with_classes_shuffled
from art_cl.data.tasks import Dataset
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.models.hubs import hub_source
from art_cl.models.text_encoders import as_features
from art_cl.models.weights import stated_classes
from art_cl.progress import Progress
from art_cl.runs.specs.sequence import SequenceSpec
from art_cl.runs.specs.training import TrainingSpec

_ARRANGING = ("dataset", "scenario", "train_rows", "holdout", "test_rows")
_SHUFFLED = "Each seed has its own order of classes; the sizes and classes listed are those of the natural order."


def load_sequence(
    spec: SequenceSpec, data_dir: str | Path | None, progress: Progress, data: Dataset | None = None
) -> Dataset:
    """The tasks that `spec` names, or `data` arranged as it asks."""
    tasks = spec.tasks
    if data is None:
        data, tasks = load_uncut(spec.dataset, data_folder(data_dir), progress, tasks, spec.scaling, **spec.reading)
    elif isinstance(data, GivenData):
        data = data.scaled_for(spec.scaling)

    def encoded(own: Dataset) -> Dataset:
        are_texts = own.tasks[0].train.are_texts
        return as_features(own, hub_source(spec.model), find_device(spec.device), progress) if are_texts else own

    if spec.class_order == "natural":
        return encoded(_arranged(spec, data, tasks))  # only the texts that are kept
    natural = _arranged(spec, data := encoded(data), tasks)
    if tasks is None or spec.is_trained:
        raise InputError("--class-order shuffled needs a data set that is cut by class, and an untrained model.")
    plain = SequenceSpec(**{name: getattr(spec, name) for name in _ARRANGING})  # which can be sent to a worker
    return replace(natural, shuffled=partial(_arranged, plain, data, tasks), notes=(*natural.notes, _SHUFFLED))


def in_output_order(spec: TrainingSpec, data: Dataset) -> Dataset:
    """With the classes numbered as the trained model's outputs are."""
    stated = stated_classes(spec.weights) if spec.weights and not spec.classes else ()
    are_these = bool(stated) and (indices_of(np.array(data.classes), stated) >= 0).all()
    return in_class_order(data, stated if are_these else spec.classes)


def _arranged(spec: SequenceSpec, data: Dataset, tasks: int | None, seed: int | None = None) -> Dataset:
    data = arranged(data if seed is None else with_classes_shuffled(data, seed), spec.dataset, tasks, spec.scenario)
    if len(data.tasks) == 1 and spec.needs_a_sequence:
        raise InputError(f"{spec.dataset} is a single task; cut it into a sequence with --tasks N.")
    return in_output_order(spec, data).reduced(spec.train_rows, spec.holdout, spec.test_rows)
