"""A built-in name, a path, arrays or a continuum scenario, to a data set."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import InitVar, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data import sources
from art_cl.data.assembly import assemble
from art_cl.data.benchmarks import BENCHMARKS
from art_cl.data.catalogue import SOURCES, check_known
from art_cl.data.given_datasets import is_dataset, split_of
from art_cl.data.lazy import as_array
from art_cl.data.readers import RawTask, Read, Reading, some
from art_cl.data.readers.arrays import checked_split, read_arrays
from art_cl.data.readers.folders import find_layout
from art_cl.data.readers.images import read_images, read_listed
from art_cl.data.scale import Scaling, are_bytes, on_unit_scale
from art_cl.data.scenarios import cut_by_class, for_scenario
from art_cl.data.split import kind_of
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.progress import Progress, silent


@dataclass(frozen=True)
class GivenData(Dataset):
    """A user's arrays. Until they are changed in any way, a run may scale them afresh, as it would their files."""

    scaled: InitVar[Callable[[Scaling], Dataset] | None] = None

    def __post_init__(self, scaled: Callable[[Scaling], Dataset] | None) -> None:
        object.__setattr__(self, "_scaled", scaled)

    def scaled_for(self, scaling: Scaling) -> Dataset:
        scaled = vars(self)["_scaled"]
        return scaled(scaling) if scaled else self


def load_tasks(
    name: str,
    folder: Path,
    progress: Progress = silent,
    *,
    tasks: int | None = None,
    scenario: str = "domain",
    **options: Any,
) -> Dataset:
    """A built-in set from the data `folder`, or the user's at the path `name`, with samples from 0 to 1.

    With `tasks`, a single data set is cut into so many. The other keywords are those of `load_uncut`.
    """
    data, tasks = load_uncut(name, folder, progress, tasks, **options)
    return arranged(data, name, tasks, scenario)


def load_uncut(
    name: str,
    folder: Path,
    progress: Progress,
    tasks: int | None,
    scaling: Scaling | None = None,
    **reading: Any,
) -> tuple[Dataset, int | None]:
    """The data, and the number of tasks that they are yet to be cut into.

    Texts stay as they are. The other keywords are those of `Reading`.
    """
    check_known("data set", name, {*BENCHMARKS, *SOURCES})
    if name in BENCHMARKS and not (tasks and name in SOURCES):
        benchmark = BENCHMARKS[name]
        data, tasks = sources.load_benchmark(benchmark, folder, progress), tasks or benchmark.tasks
    elif name in SOURCES:
        data = sources.load_source(name, folder, progress)
    else:
        if scaling:
            reading |= {"by_first_task": scaling.by_first_task, "by_test_samples": scaling.by_test_samples}
            reading["encoder"] = scaling.encodes
        data, white = _read(Path(name), Reading(**reading), progress)
        if not data.tasks[0].train.are_texts:
            data = on_unit_scale(data, reading.get("input_range") or (white and (0, white)) or None, scaling)
    return data, tasks


def arranged(data: Dataset, name: str, tasks: int | None, scenario: str) -> Dataset:
    if tasks is None:
        return for_scenario(data, scenario)
    if len(data.tasks) > 1:
        raise InputError(f"--tasks cuts a single data set, but {name} is a sequence of {len(data.tasks)} already.")
    return cut_by_class(data, tasks, scenario)


def load_source(name: str, folder: Path, progress: Progress = silent, **reading: Any) -> Dataset:
    """One task to certify. Pixels of a known range go to 0 to 1; any other scaling is the defence's to learn."""
    check_known("data set", name, SOURCES)
    if name in SOURCES:
        return sources.load_source(name, folder, progress)
    data, white = _read(Path(name), Reading(**reading), progress)
    if len(data.tasks) > 1:
        raise InputError(f"{name} holds {len(data.tasks)} tasks, but a source or a target is one.")
    (task,) = data.tasks
    if task.train.x.ndim == 4 and not white and are_bytes([task.train.x, task.test.x]):
        white = 255
    return on_unit_scale(data, (0, white)) if white else data


def from_arrays(
    tasks: Iterable[Sequence[Any]],
    *,
    input_range: Sequence[float] | None = None,
    channels: str | None = None,
    image_size: int | None = None,
) -> GivenData:
    """Make a task sequence from arrays or data sets, under the same rules as for files.

    :param tasks: each as (x_train, y_train, x_test, y_test), or as a pair of torch or Hugging Face data
        sets, for training and for testing. Large data sets are read as they are needed.
    :param input_range: the values that stand for 0 and 1; by default they are inferred.
    :param channels: `first` or `last`, where the shape leaves that open.
    :param image_size: for data sets of Pillow images, a square to resize them to; by default their commonest size.
    :return: data for any run.
    :raises InputError: if shapes, labels or values do not fit together.
    """
    read, channels = read_given(tasks, Reading(channels=channels, image_size=image_size), silent)
    unscaled, input_range = (
        assemble(read, "the data", channels),
        input_range or (read.white and (0, read.white)) or None,
    )
    if unscaled.tasks[0].train.are_texts:
        return GivenData(**vars(unscaled))
    return GivenData(**vars(on_unit_scale(unscaled, input_range)), scaled=partial(on_unit_scale, unscaled, input_range))


def read_given(
    tasks: Iterable[Sequence[Any]], reading: Reading, progress: Progress, name: str | None = None
) -> tuple[Read, str | None]:
    """As `read_files`, for tasks that list their parts: each as a data set, or as x followed by y."""
    listed = [_parts_of(task, name or f"task {number}") for number, task in enumerate(tasks, 1)]
    if listed and kind_of(listed[0]["train"].x) == "images":
        return read_listed(listed, reading, progress), "first"
    return Read(listed), reading.channels


def _parts_of(task: Any, name: str) -> RawTask:
    given, names = [task] if is_dataset(task) else list(task), (f"x of {name}", f"y of {name}")
    if given and is_dataset(given[0]):
        found = (split_of(dataset, name) for dataset in given)
        parts = [one if kind_of(one.x) == "images" else checked_split(as_array(one.x), one.y, *names) for one in found]
    elif given and len(given) % 2 == 0:
        parts = [
            checked_split(as_array(x), np.asarray(y), *names) for x, y in zip(given[::2], given[1::2], strict=True)
        ]
    else:
        raise InputError(f"Give {name} as x and y for each of its parts, or as data sets.")
    return dict(zip(("train", "test", "validation"), parts, strict=False))


def from_continuum(train: Any, test: Any, *, input_range: Sequence[float] | None = None) -> Dataset:
    """Any pair of continuum scenarios. Each task's transforms are applied once, so random ones are drawn once.

    :param train: the scenario of training samples.
    :param test: that of test samples.
    :param input_range: the values that stand for 0 and 1; by default they are inferred.
    :return: data for any run.
    """
    if len(train) != len(test):
        raise InputError(f"The training scenario has {len(train)} tasks, but the test scenario has {len(test)}.")

    def transformed(task: Any) -> list[np.ndarray]:
        return [np.asarray(part) for part in task.get_samples(range(len(task)))[:2]]  # raw samples skip the transforms

    tasks = ([*transformed(train[i]), *transformed(test[i])] for i in range(len(train)))
    return from_arrays(tasks, input_range=input_range, channels="first")


def _read(path: Path, reading: Reading, progress: Progress) -> tuple[Dataset, int | None]:
    """The data in their own units, and the value of a white pixel if the files tell."""
    read, channels = read_files(path, reading, progress)
    return assemble(read, str(path), channels), read.white


def read_files(path: Path, reading: Reading, progress: Progress) -> tuple[Read, str | None]:
    """What the files hold, and where its channels are if that is known."""
    layout = find_layout(path)
    if layout.kind == "images":
        read = read_images(layout, reading, progress)
    elif layout.kind == "arrays":
        read = read_arrays(layout, reading.slice)
    else:
        from art_cl.data.readers.tables import read_tables  # pandas takes a while to import

        read = read_tables(layout, reading)
    if len(layout.tasks) > 1:
        read.notes.insert(0, f"Tasks, in order: {', '.join(layout.tasks)}.")
    if layout.left_out:
        read.notes.append(f"Left out of {path}: {some([str(one.relative_to(path)) for one in layout.left_out])}.")
    return read, "first" if layout.kind == "images" else reading.channels
