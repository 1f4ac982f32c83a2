"""A table's columns and a data set's classes, by the names that they had when the defence was fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from art_cl.certificates.linear.matrices import as_labels
from art_cl.data.labels import indices_of
from art_cl.data.readers import some
from art_cl.errors import InputError


def columns_of(x: Any) -> tuple[str, ...]:
    return tuple(map(str, x.columns)) if hasattr(x, "columns") else ()


def aligned(x: Any, columns: Sequence[str]) -> Any:
    """The named columns of a DataFrame, in their order. Anything else has no names to go by, and stays as it is."""
    if not (columns and columns_of(x)):
        return x
    from art_cl.data.readers.tables import features_of_frame

    return features_of_frame(x, columns)


def class_indices(y: Any, nb_samples: int, classes: Sequence[str]) -> np.ndarray:
    """From the classes' names, from indices, or from one-hot rows."""
    y = np.asarray(y)
    if not classes or y.size != nb_samples:
        return as_labels(y, nb_samples)
    y = y.reshape(-1)
    named = indices_of(y, classes)
    could_be_indices = y.dtype.kind in "fiub" and np.isin(y, np.arange(len(classes))).all()
    if (named >= 0).all():
        if could_be_indices and (named != y).any():
            raise InputError(
                f"The labels could be the names {some(classes)} or their indices; give the names as texts."
            )
        return named
    if not could_be_indices:
        raise InputError(f"The label {str(y[named < 0][0])!r} is none of the classes {some(classes)}.")
    return y.astype(np.int64)
