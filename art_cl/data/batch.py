"""A batch of new samples, read as the data that a model already knows were."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from art_cl.data.assembly import train_and_test
from art_cl.data.labels import indices_of
from art_cl.data.lazy import by_sample
from art_cl.data.loading import read_files, read_given
from art_cl.data.readers import Read, Reading, some
from art_cl.data.scale import channels_first, in_units
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task, Units
from art_cl.errors import InputError
from art_cl.progress import Progress

_DIMMEST = 1 / 8  # of white, for the brightest pixel of a batch


class Batch(NamedTuple):
    """Without a test part, `task` has its training samples in that place too.

    `validation` is a third part, if it has all three.
    """

    task: Task
    has_test_samples: bool
    notes: tuple[str, ...]
    validation: Split | None = None


def load_batch(
    given: Any, like: Dataset, progress: Progress, encoded: Callable[[Split], Split] | None = None, **options: Any
) -> Batch:
    """From a path, or from its training, test and validation parts, as far as it has them.

    `like` lends its scale, classes and columns. `encoded` is for a model that reads texts.
    """
    reading = replace(Reading(**options), columns=like.columns, encoder=like.encoder or False)
    if len(like.input_shape) == 3 and like.input_shape[1] == like.input_shape[2]:
        reading = replace(reading, image_size=like.input_shape[1])
    if isinstance(given, str):
        name, (read, channels) = given, read_files(Path(given), reading, progress)
    else:
        name, (read, channels) = "the batch", read_given([given], reading, progress, "the batch")
    if len(read.tasks) > 1:
        raise InputError(f"{name} holds {len(read.tasks)} tasks, but a batch is one.")
    notes = dict.fromkeys(read.notes)
    parts = train_and_test(read.tasks[0], notes)
    held_out = parts.get("test")

    def prepared(rows: Split) -> Split:
        if rows.are_texts != bool(encoded):
            held, taken = ("texts", "numbers") if rows.are_texts else ("numbers", "texts")
            raise InputError(f"{name} holds {held}, but the model takes {taken}.")
        y = indices_of(rows.y, like.classes)
        if (y < 0).any():
            raise InputError(
                f"{name} has the label {str(rows.y[y < 0][0])!r}, but the classes are {some(like.classes)}."
            )
        if encoded:
            return encoded(replace(rows, y=y))
        x = channels_first(rows.x, channels, name)
        if rows.are_files and x.shape[1] == 1:  # colour images may all happen to be grey
            x = by_sample(x, partial(np.repeat, repeats=like.input_shape[0], axis=1))
        if x.shape[1:] != like.input_shape:
            raise InputError(
                f"The samples of {name} have shape {x.shape[1:]}, but the old ones have {like.input_shape}."
            )
        return replace(rows, x=in_units(x, _units_of(x, read, like, name), name), y=y)

    train = prepared(parts["train"])
    task = Task(train, train if held_out is None else prepared(held_out))
    third = prepared(read.tasks[0]["validation"]) if len(read.tasks[0]) == 3 else None
    return Batch(task, held_out is not None, tuple(f"New: {note}" for note in notes), third)


def _units_of(x: np.ndarray, read: Read, like: Dataset, name: str) -> Units:
    """Those of the old data, unless the batch's pixels have another depth."""
    units = like.units
    if not (units.are_pixels and units.is_bounded):
        return units
    old_is_deep = float(units.span) > 255
    if read.white and read.is_deep != old_is_deep and (old_is_deep or float(units.span) in (1, 255)):
        return replace(units, low=0.0, span=float(read.white))
    if old_is_deep and x.max() <= max(255, _DIMMEST * float(units.span)):
        raise InputError(
            f"The pixels of {name} reach only {x.max():g}, but the old ones' scale goes to {float(units.span):g}, "
            "so they seem to have fewer bits; save both at one depth."
        )
    return units


def in_class_order(data: Dataset, order: tuple[str, ...]) -> Dataset:
    """With the classes numbered as in `order`, which may name more than the data hold."""
    if not order:
        return data
    places = indices_of(np.array(data.classes), order)
    if len(set(order)) < len(order):
        raise InputError("--classes names a class twice.")
    if lacking := [name for name, place in zip(data.classes, places, strict=True) if place < 0]:
        raise InputError(f"--classes lacks {some(lacking)}.")
    tasks = (task.with_y(places.take) for task in data.tasks)
    return replace(data, tasks=tuple(tasks), classes=order, sorted_order=())
