"""Samples that stay in their files, or in a user's data set, until a model needs a few of them."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from art_cl.data.limits import MAX_SAMPLES, MAX_VALUES
from art_cl.errors import InputError
from art_cl.progress import report_aside

HELD_VALUES = 2**28
"""Data of more numbers than this, a gigabyte as float32, are read as they are needed."""
_BLOCK_VALUES, _SELECTED_VALUES = 2**22, 2**24
_MOST_AT_ONCE = 512

Change = Callable[[np.ndarray], np.ndarray]


class LazyArray(NDArrayOperatorsMixin):
    """An array of shape (n, ...) whose samples are read on demand.

    A small selection is read at once, and a large one is again a `LazyArray`. Samples that are assigned are held in
    memory, over the others. Any other operation reads the whole, which the limit on memory may refuse.

    :param read: from indices to those samples. It must be picklable, and give the same each time.
    :param bounds: the least and the greatest value that a sample could have, where that is known without reading.
    """

    def __init__(self, read: Change, count: int, bounds: np.ndarray | None = None) -> None:
        if count > MAX_SAMPLES:
            raise InputError(f"{count:,} samples pass the limit of {MAX_SAMPLES:,}.")
        self._read, self._bounds = read, bounds
        self._places = np.arange(count)  # −1 − i stands for the i-th assigned sample
        self._assigned = read(np.zeros(1, dtype=int))[:0]
        self._keys: dict[int, bytes] = {}  # by place, and shared with its selections
        self._extremes: np.ndarray | None = None
        self.dtype, self.ndim = self._assigned.dtype, self._assigned.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._assigned.shape[1:]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, chosen: Any) -> Any:
        if isinstance(chosen, tuple):
            return np.asarray(self)[chosen]
        if isinstance(chosen, int | np.integer):
            return self._at(self._places[int(chosen), None])[0]
        selection = self.copy()
        selection._places = self._places[chosen].copy()
        return selection if selection.size > _SELECTED_VALUES else np.asarray(selection)

    def __setitem__(self, chosen: Any, values: np.ndarray) -> None:
        self._places = self._places.copy()
        self._places[chosen] = -1 - len(self._assigned) - np.arange(len(values))
        self._assigned = np.concatenate([self._assigned, np.asarray(values, self.dtype)])
        self._extremes = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return (sample for block in blocks_of(self) for sample in block)

    def copy(self) -> Self:
        other = copy.copy(self)
        other._extremes = None
        return other

    def astype(self, dtype: Any, copy: bool = True) -> "LazyArray":
        return self.copy() if dtype == self.dtype else self.mapped(partial(np.asarray, dtype=dtype))

    def mapped(self, change: Change) -> "LazyArray":
        """With a change that treats each sample by itself, and keeps the order of values."""
        bounds = None if self._bounds is None else change(self.extremes)
        return LazyArray(partial(_changed, self.copy(), change), len(self), bounds)

    @property
    def extremes(self) -> np.ndarray:
        """Two made-up samples: each feature's least value, and its greatest."""
        if self._bounds is not None:
            return self._bounds
        if self._extremes is None:
            blocks = self._blocks_with_progress()
            self._extremes = _extremes_of(next(blocks))
            for block in blocks:
                self._extremes = _extremes_of(np.concatenate([self._extremes, block]))
        return self._extremes

    def min(self, axis: int | None = None) -> Any:
        return (np.asarray(self) if axis else self.extremes).min(axis)

    def max(self, axis: int | None = None) -> Any:
        return (np.asarray(self) if axis else self.extremes).max(axis)

    def keys(self, keys_of: Callable[[np.ndarray], list[bytes]]) -> list[bytes]:
        """Each sample's checksum, for which it is read only once."""
        unread = self.copy()
        unread._places = np.array([place for place in self._places.tolist() if place not in self._keys], dtype=int)
        found = [key for block in unread._blocks_with_progress() for key in keys_of(block)]
        new = dict(zip(unread._places.tolist(), found, strict=True))
        self._keys |= {place: key for place, key in new.items() if place >= 0}
        return [new.get(place) or self._keys[place] for place in self._places.tolist()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        check_fits(self, "this step")
        whole, size = np.empty(self.shape, dtype or self.dtype), at_once(self)
        for start in range(0, len(self), size):
            whole[start : start + size] = self._at(self._places[start : start + size])
        return whole

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(in_memory, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def _at(self, places: np.ndarray) -> np.ndarray:
        if (places >= 0).all():
            return self._read(places)
        samples = self._assigned[np.maximum(0, -1 - places)]
        if (places >= 0).any():
            samples[places >= 0] = self._read(places[places >= 0])
        return samples

    def _blocks_with_progress(self) -> Iterator[np.ndarray]:
        for number, block in enumerate(blocks_of(self) if len(self) else ()):
            report_aside(f"Reading {len(self):,} samples", number * at_once(self) / len(self))
            yield block


def lazily(read: Change, count: int, bounds: np.ndarray | None = None) -> Any:
    """A `LazyArray`, or the samples themselves if they are few enough to hold."""
    samples = LazyArray(read, count, bounds)
    return samples if samples.size > HELD_VALUES else np.asarray(samples)


def at_once(x: Any) -> int:
    """How many samples like these go through a network together."""
    return max(1, min(_MOST_AT_ONCE, _BLOCK_VALUES // max(1, math.prod(x.shape[1:]))))


def blocks_of(x: Any) -> Iterator[np.ndarray]:
    """All samples, as arrays. Small samples that are in memory anyway come as one."""
    size = at_once(x)
    if size == _MOST_AT_ONCE and not isinstance(x, LazyArray):
        return iter([x])
    return (np.asarray(x[start : start + size]) for start in range(0, max(1, len(x)), size))


def by_sample(x: Any, change: Change) -> Any:
    return x.mapped(change) if isinstance(x, LazyArray) else change(x)


def joined(parts: Sequence[Any]) -> Any:
    """One after the other, as `np.concatenate` has them."""
    if not any(isinstance(part, LazyArray) for part in parts):
        return np.concatenate(parts)
    return LazyArray(partial(_from_parts, tuple(parts)), sum(map(len, parts)))


def some_of(x: Any) -> np.ndarray:
    """An array as it is; or samples from all over a `LazyArray`, as many as are quickly read."""
    if not isinstance(x, LazyArray):
        return x
    return np.asarray(x[np.linspace(0, len(x) - 1, min(len(x), 4 * at_once(x))).astype(int)])


def as_array(x: Any) -> Any:
    """As `np.asarray`, but it reads nothing."""
    return x if isinstance(x, LazyArray) else np.asarray(x)


def in_memory(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, LazyArray) else x


def check_fits(x: Any, who: str) -> None:
    if x.size > MAX_VALUES:
        raise InputError(
            f"{len(x):,} samples of this size pass the limit of {MAX_VALUES:,} numbers that {who} can hold in memory; "
            "use fewer or smaller samples."
        )


def _extremes_of(x: np.ndarray) -> np.ndarray:
    return np.stack([x.min(0), x.max(0)])


def _changed(x: LazyArray, change: Change, indices: np.ndarray) -> np.ndarray:
    return change(x._at(x._places[indices]))


def _from_parts(parts: tuple[Any, ...], indices: np.ndarray) -> np.ndarray:
    starts = np.cumsum([0, *map(len, parts)])
    owners = np.searchsorted(starts, indices, "right") - 1
    samples = np.empty((len(indices), *parts[0].shape[1:]), parts[0].dtype)
    for owner in np.unique(owners):
        samples[owners == owner] = parts[owner][indices[owners == owner] - starts[owner]]
    return samples
