"""Which test rows keep their nearest prototype when a share of each later class is changed in any way.

A *group* is one task's rows of one class, as unit vectors. Up to k = ⌊budget · n⌋ of a later group's n rows may be
removed, and up to k added. A replaced row is one of each, and so is a wrong label, in two groups.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from art_cl.learners.prototypes import window

MARGIN = 1e-4  # in likeness; far more than float32's rounding of features and scores


class Group(NamedTuple):
    label: int
    rows: np.ndarray
    is_trusted: bool


def certified_rows(
    z: np.ndarray, y: np.ndarray, groups: Sequence[Group], budgets: Sequence[float], trim: float
) -> np.ndarray:
    """Shape (budgets, rows): whether a trusted group of the row's class beats every group of another class."""
    own, rival = np.full(len(y), -np.inf), np.full((len(budgets), len(y)), -np.inf)
    for label, rows, is_trusted in groups:
        changes = [0] if is_trusted else [int(budget * len(rows) + 1e-9) for budget in budgets]
        highest = highest_likeness(z, rows, changes, trim)
        rival = np.where(y == label, rival, np.maximum(rival, highest))
        if is_trusted:
            own = np.where(y == label, np.maximum(own, highest[0]), own)
    return own > rival + MARGIN


def highest_likeness(z: np.ndarray, rows: np.ndarray, changes: Sequence[int], trim: float) -> np.ndarray:
    """Shape (changes, len(z)): the most that a group's likeness to each of `z` can be after so many changes."""
    return _of_trimmed(z, rows, changes, trim) if trim else _of_mean(z, rows, changes)


def _of_mean(z: np.ndarray, rows: np.ndarray, changes: Sequence[int]) -> np.ndarray:
    """Along the unit vector u from the mean to z, the mean gets furthest if the k lowest rows give way to u itself."""
    towards = z - rows.mean(axis=0)
    towards /= np.maximum(np.linalg.norm(towards, axis=1, keepdims=True), 1e-30)
    sums = _sums_from_the_top(towards @ rows.T)
    reach = np.array([(sums[:, len(rows) - k] + k) / len(rows) for k in changes])
    least_distance = np.maximum(0, np.einsum("ij,ij->i", towards, z) - reach)
    return (np.einsum("ij,ij->i", z, z) - least_distance**2) / 2


def _of_trimmed(z: np.ndarray, rows: np.ndarray, changes: Sequence[int], trim: float) -> np.ndarray:
    """At worst the k least similar rows go, and copies of z come, which push every rank down."""
    sums = _sums_from_the_top(z @ rows.T)

    def mean_in_window(removed: int, added: int) -> np.ndarray:
        start, stop = window(len(rows) - removed + added, trim)
        top = [min(rank, added) + sums[:, max(0, rank - added)] for rank in (start, stop)]
        return (top[1] - top[0]) / (stop - start)

    return np.array([np.max([mean_in_window(k, added) for added in range(k + 1)], axis=0) for k in changes])


def _sums_from_the_top(values: np.ndarray) -> np.ndarray:
    """Column j holds the sum of each line's j highest values."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(np.sort(values, axis=1)[:, ::-1], axis=1, dtype=float, out=sums[:, 1:])
    return sums
