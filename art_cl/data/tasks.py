"""Labelled rows in memory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypedDict

import numpy as np

from art_cl.data.splits import stratified_order, stratified_split

TEST_SHARE = 0.25
DIGITS = tuple("0123456789")


class Task(NamedTuple):
    """Rows are float32 with any channels first, or texts in an object array. Labels are class indices."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    def with_rows(self, change: Callable[[np.ndarray], np.ndarray]) -> "Task":
        return self._replace(x_train=change(self.x_train), x_test=change(self.x_test))


class DataFacts(TypedDict):
    """`majority` is, for each task, the test accuracy of always answering its commonest class."""

    fingerprint: str
    input_shape: list[int]
    classes: list[str]
    train_rows: list[int]
    test_rows: list[int]
    majority: list[float]
    scale: str
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Units:
    """A row stands for the values `low + span · row` in the files. Unless `is_bounded`, later rows may pass 0 and 1."""

    low: np.ndarray | float = 0.0
    span: np.ndarray | float = 1.0
    are_pixels: bool = True  # whole numbers, or already from 0 to 1
    is_bounded: bool = True


@dataclass(frozen=True)
class Dataset:
    """One or more tasks over the same classes.

    `scale` says what 0 and 1 stand for, `notes` are for the reader, and `columns` names the features of a table.
    `sorted_order` lists the class indices as `sorted()` would order their labels in the files.
    `shuffled(seed)` gives the tasks of a seed, if each has its own order of classes.
    """

    tasks: tuple[Task, ...]
    classes: tuple[str, ...]
    scale: str = ""
    notes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    units: Units = field(default_factory=Units)
    sorted_order: tuple[int, ...] = ()
    shuffled: Callable[[int], "Dataset"] | None = None

    def for_seed(self, seed: int) -> "Dataset":
        return self.shuffled(seed) if self.shuffled else self

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.tasks[0].x_train.shape[1:]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.shuffled(0).fingerprint.encode() if self.shuffled else b"")
        for array in (array for task in self.tasks for array in task):
            digest.update(repr(array.shape).encode())
            digest.update("\0".join(array).encode() if array.dtype == object else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def describe(self) -> DataFacts:
        return {
            "fingerprint": self.fingerprint,
            "input_shape": list(self.input_shape),
            "classes": list(self.classes),
            "train_rows": [len(task.y_train) for task in self.tasks],
            "test_rows": [len(task.y_test) for task in self.tasks],
            "majority": [majority_share(task.y_test) for task in self.tasks],
            "scale": self.scale,
            "notes": list(self.notes),
        }

    def reduced(self, train_rows: int | None, holdout: bool, test_rows: int | None = None) -> Self:
        """Keep so many rows a task. With `holdout`, a sixth of the training rows first replaces the test rows."""
        tasks = [split_task(task.x_train, task.y_train, 1 / 6) if holdout else task for task in self.tasks]
        sampled = (Task(*_sample(*task[:2], train_rows), *_sample(*task[2:], test_rows)) for task in tasks)
        return replace(self, tasks=tuple(sampled))


def majority_share(y: np.ndarray) -> float:
    return float(np.bincount(y).max() / len(y))


def _sample(x: np.ndarray, y: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    kept = slice(None) if count is None or count >= len(y) else np.sort(stratified_order(y)[:count])
    return x[kept], y[kept]


def split_task(x: np.ndarray, y: np.ndarray, test_share: float = TEST_SHARE) -> Task:
    test, train = stratified_split(x, y, test_share)
    return Task(x[train], y[train], x[test], y[test])
