"""What was read from users' files, to a checked data set."""

import numpy as np

from art_cl.data.labels import index_labels, indices_of
from art_cl.data.leaks import label_copies, numbers_rows
from art_cl.data.readers import RawTask, Read, some
from art_cl.data.scale import channels_first
from art_cl.data.splits import count_copies
from art_cl.data.tasks import TEST_SHARE, Dataset, Task, split_task
from art_cl.errors import InputError


def assemble(read: Read, where: str, channels: str | None) -> Dataset:
    notes = dict.fromkeys(read.notes)
    raw = [train_and_test(task, notes) for task in read.tasks]
    if any("test" not in task for task in raw):
        notes[f"Where there was no test part, a seeded, stratified {TEST_SHARE:.0%} of the rows became one."] = None
    columns, classes = index_labels([rows.y for task in raw for rows in task.values()], where)
    labels, tasks = iter(columns), list[Task]()
    for number, parts in enumerate(raw, 1):
        train, *test = ((channels_first(rows.x, channels, where), next(labels)) for rows in parts.values())
        name = f"task {number} of {where}" if len(raw) > 1 else where
        if train[0].ndim == 2 and not read.columns:
            _check_no_leak(*train, name)
        tasks.append(Task(*train, *test[0]) if test else split_task(*train))
        _check_task(tasks[-1], tasks[0], classes, name)
        if test and (copies := count_copies(tasks[-1].x_test, tasks[-1].x_train)):
            notes[f"In {name}, {copies:,} of {len(test[0][1]):,} test rows are copies of training rows."] = None
    learnt = np.concatenate([task.y_train for task in tasks])
    if unlearnt := [classes[label] for label in np.setdiff1d(np.arange(len(classes)), learnt)]:
        notes[f"No training row has the class {some(unlearnt)}."] = None
    as_sorted = indices_of(np.unique(raw[0]["train"].y), classes).tolist()
    return Dataset(
        tuple(tasks), classes, notes=tuple(notes), columns=read.columns, sorted_order=tuple(dict.fromkeys(as_sorted))
    )


def train_and_test(task: RawTask, notes: dict[str, None]) -> RawTask:
    """The training rows, and test or else validation rows if there are any."""
    if "validation" not in task:
        return {part: task[part] for part in ("train", "test") if part in task}
    if "test" in task:
        notes["The validation rows were left out, as there are test rows."] = None
    else:
        notes["The validation rows serve as test rows."] = None
    return {"train": task["train"], "test": task.get("test", task["validation"])}


def _check_no_leak(x: np.ndarray, y: np.ndarray, name: str) -> None:
    """An array has no headings to go by, so nothing is left out of it unasked."""
    for column in label_copies(x.T, y)[:1]:
        raise InputError(f"In {name}, column {column} of x (counting from 0) repeats the label; remove it.")
    for column, values in enumerate(x.T):
        if numbers_rows(values):
            raise InputError(f"In {name}, column {column} of x (counting from 0) numbers the rows; remove it.")


def _check_task(task: Task, first: Task, classes: tuple[str, ...], name: str) -> None:
    for x in (task.x_train, task.x_test):
        if x.shape[1:] != first.x_train.shape[1:]:
            raise InputError(f"In {name}, rows have shape {x.shape[1:]}, but the first have {first.x_train.shape[1:]}.")
    if not np.isin(task.y_test, task.y_train).any():
        train, test = (some([classes[label] for label in np.unique(y)]) for y in (task.y_train, task.y_test))
        raise InputError(f"In {name}, no test label ({test}) occurs in training ({train}).")
