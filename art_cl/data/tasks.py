"""Labelled rows in memory."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from art_cl.errors import InputError

TEST_SHARE = 0.25


class Task(NamedTuple):
    """Rows are float32 with any channels first, or texts in an object array. Labels are class indices."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """One or more tasks over the same classes. `scale` says what 0 and 1 stand for; `notes` are for the reader."""

    tasks: tuple[Task, ...]
    classes: tuple[str, ...]
    scale: str = ""
    notes: tuple[str, ...] = ()

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.tasks[0].x_train.shape[1:]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (array for task in self.tasks for array in task):
            digest.update(repr(array.shape).encode())
            digest.update("\0".join(array).encode() if array.dtype == object else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def describe(self) -> dict[str, object]:
        return {
            "fingerprint": self.fingerprint,
            "input_shape": list(self.input_shape),
            "classes": list(self.classes),
            "train_rows": [len(task.y_train) for task in self.tasks],
            "test_rows": [len(task.y_test) for task in self.tasks],
            "scale": self.scale,
            "notes": list(self.notes),
        }

    def reduced(self, train_rows: int | None, holdout: bool, test_rows: int | None = None) -> Self:
        """Keep so many rows a task. With `holdout`, a sixth of the training rows first replaces the test rows."""
        tasks = [split_task(task.x_train, task.y_train, 1 / 6) if holdout else task for task in self.tasks]
        return replace(
            self, tasks=tuple(Task(*_sample(*task[:2], train_rows), *_sample(*task[2:], test_rows)) for task in tasks)
        )


def _sample(x: np.ndarray, y: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    kept = slice(None) if count is None or count >= len(y) else np.sort(stratified_order(y)[:count])
    return x[kept], y[kept]


def stratified_order(y: np.ndarray, seed: int = 0) -> np.ndarray:
    """A random order of the rows in which every beginning holds the classes in their proportions."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    _, first, counts = np.unique(y[by_class], return_index=True, return_counts=True)
    place_in_class = (np.arange(len(y)) - np.repeat(first, counts) + 0.5) / np.repeat(counts, counts)
    return by_class[np.argsort(place_in_class, kind="stable")]


def stratified_split(y: np.ndarray, share: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices of `share` of the rows, and of the rest."""
    chosen, rest = np.split(stratified_order(y, seed), [round(share * len(y))])
    if not (len(chosen) and len(rest)):
        raise InputError(f"{len(y)} rows are too few to set {share:.0%} of them aside.")
    return np.sort(chosen), np.sort(rest)


def split_task(x: np.ndarray, y: np.ndarray, test_share: float = TEST_SHARE) -> Task:
    test, train = stratified_split(y, test_share)
    return Task(x[train], y[train], x[test], y[test])
