"""A built-in name, a path, arrays or a continuum scenario, to a data set."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data import builtin
from art_cl.data.catalogue import SEQUENCES, SOURCES, check_known
from art_cl.data.images import entries, parts_of, read_image_tasks
from art_cl.data.labels import index_labels, label_column
from art_cl.data.layout import channels_first, to_unit_scale
from art_cl.data.limits import MAX_TASKS, Allowance
from art_cl.data.npz import Part, read_npz
from art_cl.data.sequences import load_sequence
from art_cl.data.tables import read_table
from art_cl.data.tasks import TEST_SHARE, Dataset, Task, split_task
from art_cl.errors import InputError
from art_cl.progress import Progress, silent

RawTask = tuple[Part, Part | None]


def load_tasks(
    name: str,
    folder: Path,
    progress: Progress = silent,
    *,
    input_range: Sequence[float] | None = None,
    channels: str | None = None,
    image_size: int | None = None,
) -> Dataset:
    """A built-in sequence from the data `folder`, or the user's folder of tasks at the path `name`."""
    check_known("data set", name, SEQUENCES)
    if name in SEQUENCES:
        return load_sequence(name, folder, progress)
    paths, allowance = _task_paths(Path(name)), Allowance()
    order = f"Tasks, in order: {', '.join(path.name for path in paths)}."
    if paths[0].is_dir():
        raw, notes = read_image_tasks(paths, image_size, allowance, progress)
        return _on_unit_scale(_dataset(raw, name, "first", (order, *notes)), input_range or (0, 255))
    return _on_unit_scale(
        _dataset([read_npz(path, allowance) for path in paths], name, channels, (order,)), input_range
    )


def load_source(
    name: str,
    folder: Path,
    progress: Progress = silent,
    *,
    label_column: str | None = None,
    columns: Sequence[str] = (),
    channels: str | None = None,
    image_size: int | None = None,
) -> Dataset:
    """One task to certify. Bytes are divided by 255; any scaling that depends on the data is the defence's to learn."""
    check_known("data set", name, SOURCES)
    if name in SOURCES:
        return builtin.load_source(name, folder, progress)
    path = Path(name)
    if path.is_dir():
        raw, notes = read_image_tasks([path], image_size, Allowance(), progress)
        data = _dataset(raw, name, "first", notes)
    elif path.suffix.casefold() == ".npz":
        data = _dataset([read_npz(path, Allowance())], name, channels)
    elif path.suffix.casefold() in (".xlsx", ".xls", ".ods", ".npy", ".gz", ".zip", ".parquet", ".pkl", ".pt"):
        raise InputError(f"{path} is of a kind that is not read; give a CSV table, an .npz file or a folder of images.")
    else:
        train, test, notes = read_table(path, label_column, columns)
        data = _dataset([(train, test)], name, None, notes)
    return _on_unit_scale(data, (0, 255)) if data.tasks[0].x_train.dtype == np.uint8 else data


def from_arrays(
    tasks: Iterable[Sequence[np.ndarray]], *, input_range: Sequence[float] | None = None, channels: str | None = None
) -> Dataset:
    """Tasks given as (x_train, y_train, x_test, y_test), under the same rules as .npz files."""
    raw: list[RawTask] = []
    for number, task in enumerate(tasks, 1):
        x_train, y_train, x_test, y_test = map(np.asarray, task)
        if not (np.isfinite(x_train).all() and np.isfinite(x_test).all()):
            raise InputError(f"Task {number} holds NaN or infinite values.")
        train, test = (
            (x, label_column(y, len(x), f"y of task {number}")) for x, y in ((x_train, y_train), (x_test, y_test))
        )
        raw.append((train, test))
    return _on_unit_scale(_dataset(raw, "the data", channels), input_range)


def from_continuum(train: Any, test: Any, *, input_range: Sequence[float] | None = None) -> Dataset:
    """Any pair of continuum scenarios. Each task's transforms are applied once, so random ones are drawn once."""
    if len(train) != len(test):
        raise InputError(f"The training scenario has {len(train)} tasks, but the test scenario has {len(test)}.")

    def transformed(task: Any) -> list[np.ndarray]:
        return [np.asarray(part) for part in task.get_samples(range(len(task)))[:2]]  # raw samples skip the transforms

    tasks = ([*transformed(train[i]), *transformed(test[i])] for i in range(len(train)))
    return from_arrays(tasks, input_range=input_range, channels="first")


def _task_paths(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(
            f"{folder} is one file, but a sequence is a folder with an .npz file or a folder for each task."
        )
    listed = entries(folder)
    files = [path for path in listed if path.suffix.casefold() == ".npz" and path.is_file()]
    folders = [path for path in listed if path.is_dir() and parts_of(path)]
    if files and folders:
        raise InputError(f"{folder} holds both {files[0].name} and the image task {folders[0].name}; keep one kind.")
    if not (files or folders):
        raise InputError(f"{folder} holds no task: neither .npz files nor folders like TASK/train/CLASS/image.png.")
    for path in listed if folders else ():
        if path.is_dir() and path not in folders and any(entry.is_dir() for entry in entries(path)):
            raise InputError(f"{path} has no train folder, unlike the other tasks.")
    if len(files or folders) > MAX_TASKS:
        raise InputError(f"{folder} holds more than {MAX_TASKS:,} tasks.")
    return files or folders


def _dataset(raw: Sequence[RawTask], where: str, channels: str | None, notes: tuple[str, ...] = ()) -> Dataset:
    columns, classes = index_labels([part[1] for task in raw for part in task if part], where)
    labels, tasks = iter(columns), []
    for number, task in enumerate(raw, 1):
        train, *test = ((channels_first(part[0], channels, where), next(labels)) for part in task if part)
        tasks.append(Task(*train, *test[0]) if test else split_task(*train))
        for x in (tasks[-1].x_train, tasks[-1].x_test):
            if x.shape[1:] != (first := tasks[0].x_train.shape[1:]):
                raise InputError(
                    f"Task {number} of {where} has rows of shape {x.shape[1:]}, but the first rows have {first}."
                )
    if not all(test for _, test in raw):
        notes += (f"Where there was no test part, a seeded, stratified {TEST_SHARE:.0%} of the rows became one.",)
    return Dataset(tuple(tasks), classes, notes=notes)


def _on_unit_scale(data: Dataset, input_range: Sequence[float] | None) -> Dataset:
    scaled, scale = to_unit_scale(
        [task.x_train for task in data.tasks], [task.x_test for task in data.tasks], input_range
    )
    pairs = zip(data.tasks, scaled, scaled[len(data.tasks) :], strict=False)
    return Dataset(
        tuple(task._replace(x_train=x, x_test=x_test) for task, x, x_test in pairs), data.classes, scale, data.notes
    )
