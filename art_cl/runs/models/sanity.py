"""A trained model, tried on its old task under the inputs that it is to get, and under other usual ones."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from art_cl.data.lazy import blocks_of, some_of
from art_cl.data.normalisation import usual_normalisations
from art_cl.data.tasks import Dataset
from art_cl.evaluation.sanity import Alternative, Trial, balanced_indices
from art_cl.runs.models.inputs import ModelInputs

Scores = Callable[[np.ndarray], np.ndarray]


def check_knows_its_task(
    scores: Scores, data: Dataset, inputs: ModelInputs, others: Iterable[tuple[str, Scores]]
) -> None:
    """It is tried on training samples of the first task. `others` come with the flags that ask for them."""
    x, y = _tried_samples(data)
    present = np.unique(y)

    def answers(scores: Scores, chosen: np.ndarray | slice) -> np.ndarray:
        return present[np.concatenate(list(map(scores, blocks_of(x[chosen]))))[:, present].argmax(axis=1)]

    trial = Trial(answers(scores, slice(None)), y, data.classes, data.sorted_order, str(inputs))
    trial.check(Alternative(flags, partial(answers, other)) for flags, other in others)


def usual_inputs(data: Dataset) -> Iterator[tuple[str, ModelInputs]]:
    """The ways in which people commonly scale such data, each with its flags."""
    plain = ModelInputs() if data.units.are_pixels else ModelInputs.as_they_stand(data)
    values = plain.low + plain.span * some_of(_tried_samples(data)[0]).astype(float)
    for normalisation in usual_normalisations(values, data.units.are_pixels):
        yield f"--normalise={normalisation}", plain.normalised(normalisation, data.input_shape)
    high = 255 if data.units.are_pixels else 1
    yield f"--model-range 0,{high}", ModelInputs.in_range(0, high)


def _tried_samples(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    train = data.tasks[0].train
    return train.take(balanced_indices(train.y)).xy
