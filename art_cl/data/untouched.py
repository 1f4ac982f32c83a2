"""A user's samples as they are, for a model that brings its own preprocessing. Image files stay on the disk."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from art_cl.data.readers import Read, Reading
from art_cl.data.readers.arrays import read_arrays
from art_cl.data.readers.folders import find_layout
from art_cl.data.readers.images import listing
from art_cl.data.split import Split, objects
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
    from art_cl.data.readers.frames import read_frames  # pandas takes a while to import
    from art_cl.data.readers.metadata import with_metadata

    if layout.kind == "tables":
        return read_frames(files, reading)
    task = {part: _image_files(listing(folder, [])) for part, folder in files.items()}
    return Read([with_metadata(task, files, reading) if reading.slice else task])


def as_samples(given: Any, name: str) -> tuple[Any, Container]:
    """From an array, a tensor, a DataFrame, sparse rows, or a list or Series of texts, images or paths."""
    if hasattr(given, "columns") and hasattr(given, "iloc"):
        return given, unchanged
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


def unchanged(x: Any) -> Any:
    return x


def _image_files(files: list[Path]) -> Split:
    return Split(objects(files), np.array([file.parent.name for file in files]), np.array(files, dtype=str))
