"""A model that comes trained: the scale of its inputs, and whether it knows its task as the data put it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from art_cl.data.readers import some
from art_cl.data.splits import stratified_order
from art_cl.data.tasks import Dataset, Units
from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier

_TRIED_ROWS = 2000
_NEAR_CHANCE = 0.2  # of the way to a perfect score
_BETTER_ORDER = 0.1


@dataclass(frozen=True, eq=False)
class ModelScale:
    """Runs work on rows from 0 to 1. The model gets `low + span · row`."""

    low: np.ndarray | float = 0.0
    span: np.ndarray | float = 1.0
    is_bounded: bool = True
    text: str = "from 0 to 1"

    @classmethod
    def of(cls, model_range: Sequence[float], units: Units) -> Self:
        if model_range:
            low, high = model_range
            return cls(low, high - low, units.is_bounded, f"from {low:g} to {high:g}")
        if units.are_pixels:
            return cls()
        return cls(units.low, units.span, units.is_bounded, "as they stand in the files")

    @property
    def standardisation(self) -> tuple[np.ndarray, np.ndarray]:
        """As ART takes it: a mean and a deviation."""
        return np.asarray(-self.low / self.span), np.asarray(1 / self.span)


def check_knows_its_task(classifier: ContinualPyTorchClassifier, data: Dataset, scale: ModelScale) -> None:
    """On training rows of the first task, with every class counting alike."""
    x, y, _, _ = data.tasks[0]
    rows = stratified_order(y)[:_TRIED_ROWS]
    present, labels = np.unique(y[rows], return_inverse=True)
    counts = np.zeros((len(present), len(present)))
    np.add.at(counts, (labels, classifier.predict(x[rows])[:, present].argmax(axis=1)), 1)
    recalls = counts / counts.sum(axis=1, keepdims=True)
    score, chance = recalls.diagonal().mean(), 1 / len(present)
    outputs, meant = linear_sum_assignment(recalls.T, maximize=True)
    reordered = recalls[meant, outputs].mean()
    causes = (
        f"the likely causes are the scale of its inputs ({scale.text}; see --model-range) "
        f"and the order of its classes ({some(data.classes)}; see --classes)"
    )
    if reordered > max(score + _BETTER_ORDER, (1 + chance) / 2):
        order = np.array(data.classes, dtype=object)
        order[present] = order[present[meant]]
        causes += f", as it would score {reordered:.0%} with --classes {shlex.quote(','.join(order))}"
    elif len(present) < 2 or score > chance + _NEAR_CHANCE * (1 - chance):
        return
    raise InputError(f"The model scores {score:.0%} on its own old task, where chance is {chance:.0%}; {causes}.")


def statement(data: Dataset, scale: ModelScale) -> str:
    return f"The model gets its inputs {scale.text}, and its outputs stand for {some(data.classes, most=20)}."
