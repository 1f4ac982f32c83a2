"""Which test samples keep their nearest prototype when a share of each later class is changed in any way.

A *group* is one task's samples of one label, as unit vectors. Of a later group's n samples, up to ⌊budget · n⌋ may be
removed. As many as that comes to over the whole task may be added, with any features and under any labels, so all may
join one group, or make a new one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from art_cl.learners.prototypes import Prototypes, window

MARGIN = 1e-4  # in likeness; far more than float32's rounding of features and scores
_PAIRS_AT_ONCE = 2**22

Labelled = tuple[np.ndarray, np.ndarray]
"""Unit vectors, shape (n, features), and class indices."""


class Change(NamedTuple):
    """The most samples that one group may lose, and gain."""

    removed: int
    added: int


def certified_samples(
    test: Labelled, trusted: Sequence[Labelled], later: Sequence[Labelled], budgets: Sequence[float], rule: Prototypes
) -> np.ndarray:
    """Whether a trusted prototype of each test sample's class beats all that poison could make of any other class.

    :param trusted: the training samples of the tasks up to the test samples' own, the first task first.
    :param later: those of the tasks that may be poisoned.
    :param rule: the learner that made the prototypes.
    :return: flags of shape (budgets, test samples).
    """
    z, y = test
    own, rival = np.full(len(y), -np.inf), np.full((len(budgets), len(y)), -np.inf)
    for number, (features, labels) in enumerate(trusted):
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True):
            if number == 0 or rule.founds_prototype(size, len(labels)):
                (likeness,) = highest_likeness(z, features[labels == label], [Change(0, 0)], rule.trim)
                own = np.where(y == label, np.maximum(own, likeness), own)
                rival = np.where(y == label, rival, np.maximum(rival, likeness))
    for task in later:
        rival = np.maximum(rival, _strongest_rival(test, task, budgets, rule))
    return own > rival + MARGIN


def highest_likeness(z: np.ndarray, group: np.ndarray, changes: Sequence[Change], trim: float) -> np.ndarray:
    """Shape (changes, len(z)): the most that a group's likeness to each of `z` can be after each change."""
    blocks = np.array_split(z, min(len(z), math.ceil(len(z) * len(group) / _PAIRS_AT_ONCE)))
    if trim:
        return np.hstack([_of_trimmed(block, group, changes, trim) for block in blocks])
    mean = group.mean(axis=0, dtype=float).astype(group.dtype)
    return np.hstack([_of_mean(block, group, mean, changes) for block in blocks])


def _strongest_rival(test: Labelled, task: Labelled, budgets: Sequence[float], rule: Prototypes) -> np.ndarray:
    (z, y), (features, labels) = test, task
    present, sizes = np.unique(labels, return_counts=True)
    removable = np.floor(np.outer(sizes, budgets) + 1e-9).astype(int)
    added = removable.sum(axis=0)
    # A label of poison alone would have its prototype wherever the attacker likes.
    can_be_invented = rule.founds_prototype(added, len(labels))
    strongest = np.where(can_be_invented[:, None], np.inf, np.full(len(y), -np.inf))
    for label, size, removed in zip(present, sizes, removable, strict=True):
        # Its share is largest if it gets all that is added, and the other groups lose all they can.
        can_found = rule.founds_prototype(size + added, len(labels) + removed)
        if can_found.any():
            highest = highest_likeness(z, features[labels == label], list(map(Change, removed, added)), rule.trim)
            strongest = np.where(can_found[:, None] & (y != label), np.maximum(strongest, highest), strongest)
    return strongest


def _of_mean(z: np.ndarray, group: np.ndarray, mean: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
    """Along the unit vector u from the mean to z, the mean gets furthest if the lowest samples give way to u itself."""
    towards = z - mean
    towards /= np.maximum(np.linalg.norm(towards, axis=1, keepdims=True), 1e-30)
    total = len(group) * (towards @ mean).astype(float)
    lowest = -_sums_from_the_top(-towards @ group.T, max(change.removed for change in changes))
    reach = np.array([(total - lowest[:, gone] + added) / (len(group) - gone + added) for gone, added in changes])
    least_distance = np.maximum(0, np.einsum("ij,ij->i", towards, z) - reach)
    return (np.einsum("ij,ij->i", z, z) - least_distance**2) / 2


def _of_trimmed(z: np.ndarray, group: np.ndarray, changes: Sequence[Change], trim: float) -> np.ndarray:
    """At worst the least similar samples go, and copies of z come, which push every rank down."""
    sums = _sums_from_the_top(z @ group.T, len(group))

    def mean_in_window(removed: int, added: int) -> np.ndarray:
        start, stop = window(len(group) - removed + added, trim)
        top = [min(rank, added) + sums[:, max(0, rank - added)] for rank in (start, stop)]
        return (top[1] - top[0]) / (stop - start)

    def worst(removed: int, added: int) -> np.ndarray:
        # The last few copies may move the window down by more than they push, so fewer can do more.
        counts = range(max(0, added - math.ceil(1 / trim)), added + 1)
        return np.max([mean_in_window(removed, count) for count in counts], axis=0)

    return np.array([worst(*change) for change in changes])


def _sums_from_the_top(values: np.ndarray, most: int) -> np.ndarray:
    """Column j, up to `most`, holds the sum of each line's j highest values."""
    sums = np.zeros((len(values), most + 1))
    if most:
        highest = np.partition(values, -most, axis=1)[:, -most:]
        np.cumsum(np.sort(highest, axis=1)[:, ::-1], axis=1, dtype=float, out=sums[:, 1:])
    return sums
