"""Whether a trained model meets its old task as in training. If not, every figure would be plausible and wrong."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from art_cl.data.readers import some
from art_cl.errors import InputError

_TRIED_SAMPLES, _LEAST_A_CLASS = 2000, 10
_GLANCE = 100  # wrong samples, on which an alternative must show some promise
_NEAR_CHANCE = {True: 0.2, False: 0.05}  # of the way to a perfect score, by whether its inputs were a guess
_CLEAR_GAIN, _RISK = 0.02, 1e-4


class Alternative(NamedTuple):
    """Another way to give the model its samples: the flags that ask for it, and its answers by the samples' indices."""

    flags: str
    answers: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Trial:
    """A model's answers to samples of its old task, as class indices.

    :param sorted_order: the class indices, as `sorted()` would order their labels in the files.
    :param inputs: how the samples were scaled for it, if that was for art-cl to choose.
    :param names_its_answers: whether the model itself says which class each output stands for.
    """

    answers: np.ndarray
    y: np.ndarray
    classes: Sequence[str]
    sorted_order: Sequence[int] = ()
    inputs: str = ""
    names_its_answers: bool = False
    subject: str = "The model"

    def check(self, others: Iterable[Alternative] = ()) -> None:
        """Refuse a model that is near chance, or clearly better in another class order or under one of `others`."""
        present, labels = np.unique(self.y, return_inverse=True)
        right, chance = self.answers == self.y, 1 / len(present)
        finding = f"{self.subject} scores {right.mean():.0%} on its own old task, where chance is {chance:.0%}"
        better = {} if self.names_its_answers else self._in_a_better_order(present, labels)
        for flags, other in others:
            if accuracy := _if_clearly_better(other, self.y, right):
                better[flags] = accuracy
        mean_recall = np.mean(np.bincount(labels, right) / np.bincount(labels))
        is_near_chance = len(present) > 1 and mean_recall <= chance + _NEAR_CHANCE[bool(self.inputs)] * (1 - chance)
        if better and (max(better.values()) > (1 + chance) / 2 or not is_near_chance):
            flags = max(better, key=better.__getitem__)
            otherwise = ", or state its inputs with --normalise or --model-range" * (not flags.startswith("--classes"))
            raise InputError(f"{finding}, but {better[flags]:.0%} with {flags}; give that{otherwise}.")
        if is_near_chance:
            scale = f"the scale of its inputs ({self.inputs}; see --model-range and --normalise)"
            raise InputError(
                f"{finding}; the likely causes are {scale if self.inputs else 'samples unlike those that it knows'} "
                f"and the order of its classes ({some(self.classes)}; see --classes)."
            )

    def _in_a_better_order(self, present: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """The flag that gives it, with the accuracy there; or nothing."""
        counts, known = np.zeros((len(present), len(present))), np.isin(self.answers, present)
        np.add.at(counts, (present.searchsorted(self.answers[known]), labels[known]), 1)
        meant = _meant_classes(counts, present.searchsorted([one for one in self.sorted_order if one in present]))
        if meant is None:
            return {}
        order = np.array(self.classes, dtype=object)
        order[present] = order[present[meant]]
        return {f"--classes {shlex.quote(','.join(order))}": counts[np.arange(len(meant)), meant].sum() / len(labels)}


def balanced_indices(y: np.ndarray) -> np.ndarray:
    """Of the samples to try a model on: about as many of each class."""
    sizes, shuffled = np.bincount(y), np.random.default_rng(0).permutation(len(y))
    each = max(_LEAST_A_CLASS, _TRIED_SAMPLES // np.count_nonzero(sizes))
    by_class = np.split(shuffled[np.argsort(y[shuffled], kind="stable")], np.cumsum(sizes))
    return np.concatenate([own[:each] for own in by_class])


def _if_clearly_better(answers: Callable[[np.ndarray], np.ndarray], y: np.ndarray, right: np.ndarray) -> float | None:
    """The accuracy of these other answers. Most are dismissed after a few samples of each kind."""
    wrong, good = (np.random.default_rng(0).permutation(np.flatnonzero(flags))[:_GLANCE] for flags in (~right, right))
    if np.mean(~right) < _CLEAR_GAIN:
        return None
    few = np.concatenate([wrong, good])
    glanced = answers(few) == y[few]
    fixed, kept = glanced[: len(wrong)].mean(), glanced[len(wrong) :].sum() / max(1, len(good))
    if fixed * np.mean(~right) + kept * right.mean() < right.mean() - _CLEAR_GAIN:
        return None
    now = answers(np.arange(len(y))) == y
    is_clear = _is_beyond_chance(np.sum(now & ~right), np.sum(right & ~now))
    return float(now.mean()) if is_clear and now.mean() > right.mean() + _CLEAR_GAIN else None


def _meant_classes(counts: np.ndarray, as_sorted: np.ndarray) -> np.ndarray | None:
    """For each output the class that it really stands for, unless all stand for their own.

    `counts` is by output and label.
    """
    meant = own = np.arange(len(counts))
    if len(as_sorted) == len(own):  # ImageFolder's and LabelEncoder's order is so likely that any gain will do
        gains = counts[own, as_sorted] - counts[own, own]
        if np.sum(gains > 0) >= 2 and gains.sum() > 0:
            return as_sorted
    best = linear_sum_assignment(counts, maximize=True)[1]
    _, cycles = connected_components(best == own[:, None], directed=False)
    for cycle in np.flatnonzero(np.bincount(cycles) > 1):
        outputs = own[cycles == cycle]
        fixed, broken = counts[outputs, best[outputs]], counts[best[outputs], best[outputs]]
        is_mostly_right = fixed.sum() > counts[:, outputs].sum() / 2 > 2 * broken.sum()
        if is_mostly_right and np.sum(fixed > broken) >= 2 and _is_beyond_chance(fixed.sum(), broken.sum()):
            meant = np.where(cycles == cycle, best, meant)
    return None if meant is own else meant


def _is_beyond_chance(fixed: float, broken: float) -> bool:
    """McNemar's exact test."""
    return bool(bdtrc(int(fixed) - 1, int(fixed + broken), 0.5) < _RISK)
