"""Tasks, and the sequence that they form."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, NotRequired, Self

import numpy as np
from typing_extensions import TypedDict

from art_cl.data.encoding import TableEncoder
from art_cl.data.lazy import LazyArray
from art_cl.data.sampling import sample_keys, stratified_order, stratified_split
from art_cl.data.split import Split

TEST_SHARE = 0.25
DIGITS = tuple("0123456789")


class Task(NamedTuple):
    train: Split
    test: Split

    @classmethod
    def of_arrays(cls, x_train: np.ndarray, y_train: np.ndarray, x_test: np.ndarray, y_test: np.ndarray) -> "Task":
        return cls(Split(x_train, y_train), Split(x_test, y_test))

    @classmethod
    def split_from(cls, samples: Split, test_share: float = TEST_SHARE) -> "Task":
        test, train = stratified_split(*samples.xy, test_share)
        return cls(samples.take(train), samples.take(test))

    def with_x(self, change: Callable[[np.ndarray], np.ndarray]) -> "Task":
        return Task(self.train.with_x(change), self.test.with_x(change))

    def with_y(self, change: Callable[[np.ndarray], np.ndarray]) -> "Task":
        """Samples whose new label is negative are left out."""
        parts = (part.with_y(change) for part in self)
        return Task(*(part if (part.y >= 0).all() else part.take(part.y >= 0) for part in parts))


class DataFacts(TypedDict):
    """`majority` is, for each task, the test accuracy of always answering its commonest class."""

    fingerprint: str
    input_shape: list[int]
    classes: list[str]
    train_rows: list[int]
    test_rows: list[int]
    majority: NotRequired[list[float]]  # the first release had none
    scale: str
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Units:
    """A sample stands for the values `low + span · x` in the files.

    Unless `is_bounded`, later samples may pass 0 and 1.
    """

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
    `encoder` turned a table's categories and gaps into numbers, and `encode_texts` its texts.
    """

    tasks: tuple[Task, ...]
    classes: tuple[str, ...]
    scale: str = ""
    notes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    units: Units = field(default_factory=Units)
    sorted_order: tuple[int, ...] = ()
    shuffled: Callable[[int], "Dataset"] | None = None
    encoder: TableEncoder | None = None
    encode_texts: Callable[[np.ndarray], np.ndarray] | None = None

    def for_seed(self, seed: int) -> "Dataset":
        return self.shuffled(seed) if self.shuffled else self

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.tasks[0].train.x.shape[1:]

    @property
    def is_lazy(self) -> bool:
        """Whether some samples are read only as they are needed."""
        return any(isinstance(part.x, LazyArray) for task in self.tasks for part in task)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.shuffled(0).fingerprint.encode() if self.shuffled else b"")
        for array in (array for task in self.tasks for part in task for array in part.xy):
            digest.update(repr(array.shape).encode())
            digest.update(_content(array))
        return digest.hexdigest()

    def describe(self) -> DataFacts:
        return {
            "fingerprint": self.fingerprint,
            "input_shape": list(self.input_shape),
            "classes": list(self.classes),
            "train_rows": [len(task.train) for task in self.tasks],
            "test_rows": [len(task.test) for task in self.tasks],
            "majority": [majority_share(task.test.y) for task in self.tasks],
            "scale": self.scale,
            "notes": list(self.notes),
        }

    def reduced(self, train_rows: int | None, holdout: bool, test_rows: int | None = None) -> Self:
        """Keep so many samples a task.

        With `holdout`, a sixth of the training samples first replaces the test samples.
        """
        tasks = [Task.split_from(task.train, 1 / 6) if holdout else task for task in self.tasks]
        sampled = (Task(_at_most(task.train, train_rows), _at_most(task.test, test_rows)) for task in tasks)
        return replace(self, tasks=tuple(sampled))


def _content(array: Any) -> Any:
    if isinstance(array, LazyArray):
        return b"".join(sample_keys(array))
    return "\0".join(array).encode() if array.dtype == object else np.ascontiguousarray(array).data


def majority_share(y: np.ndarray) -> float:
    return float(np.bincount(y).max() / len(y))


def _at_most(samples: Split, count: int | None) -> Split:
    if count is None or count >= len(samples):
        return samples
    return samples.take(np.sort(stratified_order(samples.y)[:count]))
