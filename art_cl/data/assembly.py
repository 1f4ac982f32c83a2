"""What was read from users' files, to a checked data set."""

from dataclasses import replace

import numpy as np

from art_cl.data.labels import index_labels, order_as_sorted
from art_cl.data.lazy import LazyArray, at_once
from art_cl.data.leaks import label_copies, numbers_rows
from art_cl.data.readers import RawTask, Read, some
from art_cl.data.sampling import count_copies
from art_cl.data.scale import channels_first
from art_cl.data.tasks import TEST_SHARE, Dataset, Task
from art_cl.errors import InputError


def assemble(read: Read, where: str, channels: str | None) -> Dataset:
    notes = dict.fromkeys(read.notes)
    raw = [train_and_test(task, notes) for task in read.tasks]
    if any("test" not in task for task in raw):
        notes[f"Where there was no test part, a seeded, stratified {TEST_SHARE:.0%} of the samples became one."] = None
    columns, classes = index_labels([rows.y for task in raw for rows in task.values()], where)
    labels, tasks = iter(columns), list[Task]()
    for number, parts in enumerate(raw, 1):
        train, *test = (
            replace(one, x=channels_first(one.x, channels, where), y=next(labels)) for one in parts.values()
        )
        name = f"task {number} of {where}" if len(raw) > 1 else where
        if train.x.ndim == 2 and not read.columns:
            _check_no_leak(*(train.take(slice(at_once(train.x))) if isinstance(train.x, LazyArray) else train).xy, name)
        tasks.append(Task(train, *test) if test else Task.split_from(train))
        _check_task(tasks[-1], tasks[0], classes, name)
        if test and (copies := count_copies(tasks[-1].test.x, tasks[-1].train.x)):
            notes[f"In {name}, {copies:,} of {len(test[0]):,} test samples are copies of training samples."] = None
    learnt = np.concatenate([task.train.y for task in tasks])
    if unlearnt := [classes[label] for label in np.setdiff1d(np.arange(len(classes)), learnt)]:
        notes[f"No training sample has the class {some(unlearnt)}."] = None
    as_sorted = order_as_sorted(raw[0]["train"].y, classes)
    return Dataset(
        tuple(tasks), classes, notes=tuple(notes), columns=read.columns, sorted_order=as_sorted, encoder=read.encoder
    )


def train_and_test(task: RawTask, notes: dict[str, None]) -> RawTask:
    """The training samples, and test or else validation samples if there are any."""
    if "validation" not in task:
        return {part: task[part] for part in ("train", "test") if part in task}
    if "test" in task:
        notes["The validation samples were left out, as there are test samples."] = None
    else:
        notes["The validation samples serve as test samples."] = None
    return {"train": task["train"], "test": task.get("test", task["validation"])}


def _check_no_leak(x: np.ndarray, y: np.ndarray, name: str) -> None:
    """An array has no headings to go by, so nothing is left out of it unasked."""
    for column in label_copies(x.T, y)[:1]:
        raise InputError(f"In {name}, column {column} of x (counting from 0) repeats the label; remove it.")
    for column, values in enumerate(x.T):
        if numbers_rows(values):
            raise InputError(f"In {name}, column {column} of x (counting from 0) numbers the rows; remove it.")


def _check_task(task: Task, first: Task, classes: tuple[str, ...], name: str) -> None:
    for x in (task.train.x, task.test.x):
        if x.shape[1:] != first.train.x.shape[1:]:
            raise InputError(
                f"In {name}, samples have shape {x.shape[1:]}, but the first have {first.train.x.shape[1:]}."
            )
    if not np.isin(task.test.y, task.train.y).any():
        train, test = (some([classes[label] for label in np.unique(y)]) for y in (task.train.y, task.test.y))
        raise InputError(f"In {name}, no test label ({test}) occurs in training ({train}).")
