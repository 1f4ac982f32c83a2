"""What seals cost, in ten tasks of MNIST's size under its preset. Needs the MNIST files."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import ndimage

from art_cl import AttackSpec
from art_cl.checkpoints import pack
from art_cl.data.benchmark import MNIST
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.defences import SealedClassifier
from art_cl.estimators.continual import classifier_of
from art_cl.runs.models.config import ModelConfig
from experiments.benchmarks.timing import Comparison, seconds_of, side_by_side

TASKS, LATER_ROWS, TEST_ROWS = 10, 10_000, 2000


def permuted(task: int, x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)[:, np.random.default_rng(task).permutation(x[0].size)].reshape(x.shape)


def rotated(task: int, x: np.ndarray) -> np.ndarray:
    return ndimage.rotate(x, 20 * task, axes=(2, 3), reshape=False, order=0)


def run() -> Iterator[Comparison]:
    data = load_source("mnist", data_folder())
    (x, y), x_test = data.tasks[0].train.xy, data.tasks[0].test.x

    def classifier(precision: str) -> SealedClassifier:
        config = ModelConfig.of(AttackSpec(precision=precision, device="cpu"), MNIST, data)
        return SealedClassifier(classifier_of(config.build(seed=0).first))

    first = classifier("auto")
    first.fit(x[:256], y[:256])  # compiles the engine
    training, sealing = seconds_of(partial(first.fit, x, y)), seconds_of(partial(first.seal, x, y))
    sizes = [len(pack("", state)) for state in (first.seals.state_dict(), first.classifier.model.state_dict())]
    yield Comparison("sealing a task", sealing, "training it", training, f"a seal is {sizes[0] / sizes[1]:.2f} models")

    change: Callable[[int, np.ndarray], np.ndarray]
    for change in (permuted, rotated):
        sealed = classifier("float32")
        for task in range(TASKS):
            sealed.fit(change(task, x[:LATER_ROWS]), y[:LATER_ROWS], nb_epochs=3)
            sealed.seal(change(task, x[:LATER_ROWS]), y[:LATER_ROWS])
        rows = np.concatenate([change(task, x_test[:TEST_ROWS]) for task in range(TASKS)])
        ours, plain = side_by_side(partial(sealed.predict, rows), partial(sealed.classifier.predict, rows))
        yield Comparison(f"predicting {len(rows):,} samples of ten {change.__name__} tasks", ours, "unsealed", plain)
