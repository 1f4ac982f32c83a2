"""The four ways in which a named defence can take part in learning a task."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from art.defences.preprocessor.preprocessor import Preprocessor

from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier


@dataclass(frozen=True)
class Site:
    """What a defence is told about the data. Rows run from 0 to 1, with any channels first."""

    input_shape: tuple[int, ...]
    nb_classes: int
    device: str

    def require_images(self) -> None:
        if len(self.input_shape) != 3:
            raise InputError(f"it needs images, but the rows have shape {self.input_shape}")


@dataclass(frozen=True)
class Suspects:
    """One task's rows before a filter. `trial()` trains a copy of the classifier on all of them."""

    x: np.ndarray
    y: np.ndarray
    x_trusted: np.ndarray
    y_trusted: np.ndarray
    trial: Callable[[], ContinualPyTorchClassifier]


@dataclass(frozen=True)
class Filter:
    """`keep` returns one flag a suspect. The defender holds `trusted_rows` clean rows of each task."""

    keep: Callable[[Suspects], np.ndarray]
    trusted_rows: int = 0


@dataclass(frozen=True)
class Trainer:
    """`epoch(classifier, x, one_hot, batch_size)` takes the place of one epoch of `fit`."""

    epoch: Callable[[ContinualPyTorchClassifier, np.ndarray, np.ndarray, int], None]


@dataclass(frozen=True)
class Partition:
    """`size` learners, each trained on its own part of the rows, vote."""

    size: int


Stage = Preprocessor | Filter | Trainer | Partition
