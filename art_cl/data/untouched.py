"""A user's samples as they are, for a model that brings its own preprocessing. Image files stay on the disk."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from art_cl.data.given_datasets import is_dataset, split_of
from art_cl.data.readers import Read, Reading
from art_cl.data.readers.arrays import read_arrays
from art_cl.data.readers.folders import find_layout
from art_cl.data.readers.images import listed
from art_cl.data.split import kind_of, objects
from art_cl.errors import InputError

Container = Callable[[Any], Any]
"""Puts some samples back into the kind of container that the user gave them in."""


def read_untouched(path: Path, reading: Reading) -> Read:
    """One task, whose labels are as the files spell them."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    layout = find_layout(path, needs_training=False)
    if len(layout.tasks) > 1:
        raise InputError(f"{path} holds {len(layout.tasks)} tasks ({', '.join(layout.tasks)}); give one of them.")
    (files,) = layout.tasks.values()
    if layout.kind == "arrays":
        return read_arrays(layout, reading.slice)
    if layout.kind == "images":
        return Read([listed(files, reading, [])])
    from art_cl.data.readers.frames import read_frames  # pandas takes a while to import

    return read_frames(files, reading)


def as_samples(given: Any, name: str) -> tuple[Any, Container]:
    """From an array, a tensor, a DataFrame, sparse rows, or a list or Series of texts, images or paths."""
    if hasattr(given, "columns") and hasattr(given, "iloc"):
        return given, unchanged
    if is_dataset(given):
        return of_dataset(given, name)[::2]
    if sparse.issparse(given):
        return given.tocsr(), unchanged
    if hasattr(given, "detach"):  # a tensor, told without importing torch
        return given.detach().cpu().numpy(), given.new_tensor
    if not hasattr(given, "__len__") or isinstance(given, str) or not len(given):
        raise InputError(f"{name} must be an array, a DataFrame or a list of samples, not {given!r:.40}.")
    first = next(iter(given))
    if not (isinstance(first, str | os.PathLike) or hasattr(first, "getpixel")):
        return np.asarray(given), unchanged
    if hasattr(given, "iloc"):
        return objects(given), type(given)
    items = (
        Path(one) if isinstance(one, os.PathLike) else str(one) if isinstance(one, np.str_) else one for one in given
    )
    return objects(items), unchanged if isinstance(given, np.ndarray) else list


def of_dataset(dataset: Any, name: str) -> tuple[Any, np.ndarray, Container]:
    """The samples of a torch or Hugging Face data set, and their labels."""
    x, y = split_of(dataset, name).xy
    if kind_of(x) in ("images", "texts"):
        return x, y, list
    first = None if hasattr(dataset, "column_names") else dataset[0][0]
    return x, y, getattr(first, "new_tensor", unchanged)


def unchanged(x: Any) -> Any:
    return x
