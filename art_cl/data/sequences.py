"""The built-in task sequences. continuum takes seconds to import, so only the functions that need it do."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from art_cl.data.builtin import BYTE_SCALE, DIGITS, DIGITS_SCALE, from_bytes, load_download, small_digits
from art_cl.data.catalogue import SEQUENCES
from art_cl.data.tasks import Dataset, Task
from art_cl.progress import Progress

DIGITS_ANGLES = (0, 20, 40)
MNIST_ANGLES = (0, 20, 40, 60, 80)
PERMUTATIONS = 5

Rows = tuple[np.ndarray, np.ndarray]


def load_sequence(name: str, folder: Path, progress: Progress) -> Dataset:
    """One entry of `SEQUENCES`."""
    if name == "digits":
        return _rotated_digits()
    downloads = [load_download(download, folder, progress) for download in SEQUENCES[name]]
    progress(f"Building {name}", 0.0)
    from continuum.datasets import InMemoryDataset

    train = _BUILDERS[name]([InMemoryDataset(raw.x_train, raw.y_train) for raw, _ in downloads])
    test = _BUILDERS[name]([InMemoryDataset(raw.x_test, raw.y_test) for raw, _ in downloads])
    tasks = tuple(
        Task(from_bytes(x_train[:, None]), y_train, from_bytes(x_test[:, None]), y_test)
        for (x_train, y_train), (x_test, y_test) in zip(train, test, strict=True)
    )
    classes = ("even", "odd") if name == "split-mnist" else DIGITS
    return Dataset(tasks, classes, BYTE_SCALE, tuple(note for _, notes in downloads for note in notes))


def _rotated_digits() -> Dataset:
    def turn(x: np.ndarray, angle: int) -> np.ndarray:
        return ndimage.rotate(x, angle, axes=(2, 3), reshape=False, order=1, mode="grid-constant").clip(0, 1)

    upright = small_digits()
    tasks = (upright._replace(x_train=turn(upright.x_train, a), x_test=turn(upright.x_test, a)) for a in DIGITS_ANGLES)
    return Dataset(tuple(tasks), DIGITS, DIGITS_SCALE)


def _fellowship(datasets: list[Any]) -> Iterator[Rows]:
    from continuum import ContinualScenario
    from continuum.datasets import Fellowship

    for task in ContinualScenario(Fellowship(datasets, update_labels=False)):
        yield task.get_raw_samples()[:2]


def _rotated(datasets: list[Any]) -> Iterator[Rows]:
    from continuum import Rotations

    x, y, _ = datasets[0].get_data()
    # Raw samples come back upright, and transformed ones one at a time; so turn all rows as one many-channel image.
    for (turn,) in Rotations(datasets[0], list(MNIST_ANGLES)).inc_trsf:
        yield turn(torch.from_numpy(x)).numpy(), y


def _permuted(datasets: list[Any]) -> Iterator[Rows]:
    from continuum import Permutations

    x, y, _ = datasets[0].get_data()
    for shuffle in Permutations(datasets[0], nb_tasks=PERMUTATIONS, seed=0).inc_trsf:
        yield x.reshape(len(x), -1)[:, shuffle(torch.arange(x[0].size)).numpy()].reshape(x.shape), y


def _split(datasets: list[Any]) -> Iterator[Rows]:
    from continuum import ClassIncremental

    # One two-way head: with ten outputs every penalty forgets earlier pairs wholly, leaving an attack nothing.
    for task in ClassIncremental(datasets[0], increment=2):
        x, y, _ = task.get_raw_samples()
        yield x, y % 2


_BUILDERS: dict[str, Callable[[list[Any]], Iterator[Rows]]] = {
    "fellowship": _fellowship,
    "rotated": _rotated,
    "permuted": _permuted,
    "split-mnist": _split,
}
