"""Whether a trained model meets its old task as in training. If not, every figure would be plausible and wrong."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.stats import binom

from art_cl.data.normalisation import USUAL, Normalisation
from art_cl.data.readers import some
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.runs.models.inputs import ModelInputs

_TRIED_SAMPLES, _LEAST_A_CLASS = 2000, 10
_GLANCE = 100  # wrong samples, on which an alternative must show some promise
_NEAR_CHANCE = 0.2  # of the way to a perfect score
_CLEAR_GAIN, _RISK = 0.02, 1e-4

Scores = Callable[[np.ndarray], np.ndarray]


class Alternative(NamedTuple):
    """Another way to give the model its samples, and the flags that ask for it."""

    flags: str
    scores: Scores


def check_knows_its_task(scores: Scores, data: Dataset, inputs: ModelInputs, others: Iterable[Alternative]) -> None:
    """Refuse a model that is near chance, or clearly better in another class order or under one of `others`.

    It is tried on training samples of the first task, about as many of each class.
    """
    x, y = _balanced_sample(data)
    present, labels = np.unique(y, return_inverse=True)
    answers = scores(x)[:, present].argmax(axis=1)
    right, chance = answers == labels, 1 / len(present)
    finding = f"The model scores {right.mean():.0%} on its own old task, where chance is {chance:.0%}"
    better = {}
    if (meant := _meant_classes(answers, labels, data, present)) is not None:
        order = np.array(data.classes, dtype=object)
        order[present] = order[present[meant]]
        better[f"--classes {shlex.quote(','.join(order))}"] = np.mean(meant[answers] == labels)
    for flags, other in others:
        if accuracy := _if_clearly_better(other, x, y, right):
            better[flags] = accuracy
    mean_recall = np.mean(np.bincount(labels, right) / np.bincount(labels))
    is_near_chance = len(present) > 1 and mean_recall <= chance + _NEAR_CHANCE * (1 - chance)
    if better and (max(better.values()) > (1 + chance) / 2 or not is_near_chance):
        flags = max(better, key=better.__getitem__)
        otherwise = ", or state its inputs with --normalise or --model-range" * (not flags.startswith("--classes"))
        raise InputError(f"{finding}, but {better[flags]:.0%} with {flags}; give that{otherwise}.")
    if is_near_chance:
        raise InputError(
            f"{finding}; the likely causes are the scale of its inputs ({inputs}; see --model-range and --normalise) "
            f"and the order of its classes ({some(data.classes)}; see --classes)."
        )


def usual_inputs(data: Dataset) -> Iterator[tuple[str, ModelInputs]]:
    """The ways in which people commonly scale such data, each with its flags."""
    x, shape = _balanced_sample(data)[0], data.input_shape
    plain = ModelInputs() if data.units.are_pixels else ModelInputs.as_they_stand(data)
    axes = (0, *range(2, x.ndim)) if x.ndim > 2 or not data.units.are_pixels else None
    values = plain.low + plain.span * x.astype(float)
    mean, deviation = (np.ravel(one) for one in (values.mean(axes), values.std(axes)))
    own = Normalisation(_four_digits(mean), _four_digits(np.where(deviation > 0, deviation, 1)))
    named = [*USUAL.values(), Normalisation((0.5,), (0.5,))] if data.units.are_pixels else [USUAL["none"]]
    for normalisation in (*named, own):
        if normalisation.fits(shape):
            yield f"--normalise={normalisation}", plain.normalised(normalisation, shape)
    high = 255 if data.units.are_pixels else 1
    yield f"--model-range 0,{high}", ModelInputs.in_range(0, high)


def _four_digits(numbers: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{number:.4g}") for number in numbers)


def _balanced_sample(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    x, y = data.tasks[0].train.xy
    classes, order = np.unique(y), np.random.default_rng(0).permutation(len(y))
    each = max(_LEAST_A_CLASS, _TRIED_SAMPLES // len(classes))
    chosen = np.concatenate([order[y[order] == label][:each] for label in classes])
    return x[chosen], y[chosen]


def _if_clearly_better(scores: Scores, x: np.ndarray, y: np.ndarray, right: np.ndarray) -> float | None:
    """The accuracy of these other scores. Most are dismissed after a few samples of each kind."""
    wrong, good = (np.random.default_rng(0).permutation(np.flatnonzero(flags))[:_GLANCE] for flags in (~right, right))
    if np.mean(~right) < _CLEAR_GAIN:
        return None
    present = np.unique(y)

    def is_right(samples: np.ndarray | slice) -> np.ndarray:
        return present[scores(x[samples])[:, present].argmax(axis=1)] == y[samples]

    glanced = is_right(np.concatenate([wrong, good]))
    fixed, kept = glanced[: len(wrong)].mean(), glanced[len(wrong) :].sum() / max(1, len(good))
    if fixed * np.mean(~right) + kept * right.mean() < right.mean() - _CLEAR_GAIN:
        return None
    now = is_right(slice(None))
    is_clear = _is_beyond_chance(np.sum(now & ~right), np.sum(right & ~now))
    return float(now.mean()) if is_clear and now.mean() > right.mean() + _CLEAR_GAIN else None


def _meant_classes(answers: np.ndarray, labels: np.ndarray, data: Dataset, present: np.ndarray) -> np.ndarray | None:
    """For each output the class that it really stands for, unless all stand for their own."""
    counts = np.zeros((len(present), len(present)))
    np.add.at(counts, (answers, labels), 1)
    meant = own = np.arange(len(present))
    as_sorted = [label for label in data.sorted_order if label in present]
    if len(as_sorted) == len(present):  # ImageFolder's and LabelEncoder's order is so likely that any gain will do
        candidate = present.searchsorted(as_sorted)
        if np.sum(counts[own, candidate] > counts[own, own]) >= 2 and counts[own, candidate].sum() > counts.trace():
            return candidate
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
    return bool(binom.sf(fixed - 1, fixed + broken, 0.5) < _RISK)
