"""Columns that give the label away, so that a model would score well on noise."""

from collections.abc import Sequence

import numpy as np

_LEAST_ROWS = 20  # in fewer, a true feature may look like either by chance
_LEAST_COUNTED_ROWS = 5
_GLANCE = 200


def numbers_rows(values: np.ndarray) -> bool:
    """Whether these are row numbers: distinct whole numbers that rise, fall, or lie as densely as counting does."""
    if len(values) < _LEAST_COUNTED_ROWS or len(np.unique(values[:_GLANCE])) < len(values[:_GLANCE]):
        return False
    values = values.astype(np.float64)
    steps, gaps = np.diff(values), np.diff(np.sort(values))
    if (values != np.rint(values)).any() or not gaps.all():
        return False
    if len(values) < _LEAST_ROWS:
        return bool((steps == 1).all())
    return bool((steps > 0).all() or (steps < 0).all() or np.mean(gaps == gaps.min()) >= 0.6)


def label_copies(columns: Sequence[np.ndarray] | np.ndarray, y: np.ndarray) -> list[int]:
    """The columns that repeat the class indices `y` under other names, alone or together as a one-hot code."""
    classes, first, y = np.unique(y, return_index=True, return_inverse=True)
    if len(y) < max(_LEAST_ROWS, 2 * len(classes)) or len(classes) < 2:
        return []
    copies, flags = [], []
    for i, column in enumerate(columns):
        by_class = column[first]
        if (column[:_GLANCE] == by_class[y[:_GLANCE]]).all() and (column == by_class[y]).all():
            counts = np.unique(by_class, return_counts=True)[1]
            if len(counts) == len(classes):
                copies.append(i)
            elif len(counts) == 2 and counts.min() == 1:
                flags.append(i)
    return copies or (flags if len(flags) >= len(classes) - 1 else [])
