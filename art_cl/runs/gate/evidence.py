"""The samples that a gate has: the user's test set, and perhaps the batch and some trusted ones."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from art_cl.data.given_datasets import is_dataset
from art_cl.data.labels import index_labels, indices_of, label_column, order_as_sorted
from art_cl.data.readers import RawTask, Reading, some
from art_cl.data.readers.grid import fold
from art_cl.data.split import Split, kind_of, objects
from art_cl.data.tasks import DataFacts
from art_cl.data.untouched import Container, as_samples, of_dataset, read_untouched, unchanged
from art_cl.errors import InputError
from art_cl.runs.gate.spec import GateSpec


@dataclass(frozen=True)
class Evidence:
    """Labels are indices into `classes`.

    :param batch: what the update learnt.
    :param batch_test: held-out samples of the batch's kind.
    :param trusted: clean samples besides the test set, with `trusted_y` if their labels are known.
    :param container: gives samples the form that the user's own code expects.
    """

    test: Split
    classes: tuple[str, ...]
    sorted_order: tuple[int, ...]
    batch: Split | None = None
    batch_test: Split | None = None
    trusted: Any = None
    trusted_y: np.ndarray | None = None
    container: Container = unchanged
    notes: tuple[str, ...] = ()

    @classmethod
    def of_files(cls, spec: GateSpec) -> Self:
        reading = Reading(**spec.reading)
        old = read_untouched(Path(str(spec.old)), reading)
        parts, notes = _as_texts(old.tasks[0], spec.slice), [f"Old: {note}" for note in old.notes]
        part = next(part for part in ("test", "validation", "train") if part in parts)
        test, trusted = parts[part], parts["train"].x if part != "train" and "train" in parts else None
        if lacking := [name for name in spec.slice if name not in test.metadata]:
            raise InputError(f"{spec.old} has no array for the slice {lacking[0]!r}, such as {lacking[0]}_{part}.")
        new = {}
        if spec.new:
            new = _as_texts(read_untouched(Path(spec.new), replace(reading, slice=())).tasks[0], spec.slice)
        if new and "train" not in new:
            raise InputError(f"{spec.new} has no training part, so it is not the batch that the update learnt.")
        notes += [f"The {part} part of {spec.old} is the test set."] * (len(parts) > 1)
        evidence = cls._of(test, new, trusted, notes)
        if trusted is not None:
            evidence = replace(evidence, trusted_y=indices_of(parts["train"].y, evidence.classes))
        return replace(evidence, container=list if kind_of(test.x) in ("images", "texts") else unchanged)

    @classmethod
    def of_arrays(cls, x: Any, y: Any, batch: Sequence[Any] | None, x_train: Any, slices: Mapping[str, Any]) -> Self:
        if is_dataset(x):
            x, own, container = of_dataset(x, "x_test")
            y = own if y is None else y
        elif y is None:
            raise InputError("y_test is required, unless x_test is a data set that holds the labels.")
        else:
            x, container = as_samples(np.empty((len(y), 0)) if x is None else x, "x_test")
        test = _labelled(x, y, "y_test")
        for column, cells in slices.items():
            test = test.with_slice(str(column), cells)
        new = {} if batch is None else {"train": _batch(batch)}
        trusted = None if x_train is None else as_samples(x_train, "x_train")[0]
        return replace(cls._of(test, new, trusted, []), container=container)

    @classmethod
    def _of(cls, test: Split, new: RawTask, trusted: Any, notes: list[str]) -> Self:
        splits = {"old": test} | {part: replace(one, x=_like(one.x, test, "The batch")) for part, one in new.items()}
        columns, classes = index_labels([one.y for one in splits.values()], "The test set")
        indexed = {part: replace(one, y=y) for (part, one), y in zip(splits.items(), columns, strict=True)}
        return cls(
            test=indexed["old"],
            classes=classes,
            sorted_order=order_as_sorted(test.y, classes),
            batch=indexed.get("train"),
            batch_test=indexed.get("test", indexed.get("validation")),
            trusted=None if trusted is None else _like(trusted, test, "The training part"),
            notes=tuple(notes),
        )

    def with_x(self, change: Callable[[Any], Any]) -> Self:
        """With all its samples changed alike."""
        splits = {name: one.with_x(change) for name, one in vars(self).items() if isinstance(one, Split)}
        return replace(self, **splits, trusted=None if self.trusted is None else change(self.trusted))  # type: ignore[arg-type]

    def describe(self) -> DataFacts:
        """The fingerprint covers the labels, since the samples may be files on disk, or absent."""
        return {
            "fingerprint": hashlib.sha256(repr(self.classes).encode() + self.test.y.tobytes()).hexdigest(),
            "input_shape": list(self.test.x.shape[1:]),
            "classes": list(self.classes),
            "train_rows": [len(self.batch)] if self.batch else [],
            "test_rows": [len(self.test)],
            "scale": "the samples are as you gave them",
            "notes": list(self.notes),
        }


def _batch(given: Any) -> Split:
    if is_dataset(given):
        return _labelled(*of_dataset(given, "The batch")[:2], "The batch's y")
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise InputError("batch must be a pair: the samples that the update learnt, and their labels.")
    return _labelled(as_samples(given[0], "The batch")[0], given[1], "The batch's y")


def _labelled(x: Any, y: Any, name: str) -> Split:
    labels = label_column(np.asarray(y.cpu() if hasattr(y, "cpu") else y), x.shape[0], name)
    are_files = kind_of(x) == "images" and isinstance(x[0], Path)
    return Split(x, labels, np.array(x.tolist(), dtype=str)) if are_files else Split(x, labels)


def _like(x: Any, test: Split, name: str) -> Any:
    """A table gets the test set's columns, in their order. It may lack those that are only slices."""
    if kind_of(x) != kind_of(test.x) or (kind_of(x) == "numbers" and x.shape[1:] != test.x.shape[1:]):
        raise InputError(
            f"{name} holds {kind_of(x)} of shape {x.shape[1:]}, but the test set {kind_of(test.x)} of shape "
            f"{test.x.shape[1:]}."
        )
    if kind_of(x) != "table":
        return x
    own = {fold(str(heading)): heading for heading in test.x.columns}
    renamed = x.rename(columns=lambda heading: own.get(fold(str(heading)), heading))
    if lacking := [str(one) for key, one in own.items() if one not in renamed and key not in map(fold, test.metadata)]:
        raise InputError(f"{name} lacks the columns {some(lacking)}.")
    return renamed.reindex(columns=test.x.columns)


def _as_texts(parts: RawTask, slices: Sequence[str]) -> RawTask:
    """A table whose only column, slices and ids aside, holds text is a set of texts."""
    x = next(iter(parts.values())).x
    names = (
        [name for name in x.columns if fold(name) not in ("id", *map(fold, slices))] if kind_of(x) == "table" else []
    )
    if len(names) != 1 or x[names[0]].dtype.kind != "O":
        return parts
    return {part: replace(one, x=objects(one.x[names[0]].fillna(""))) for part, one in parts.items()}
