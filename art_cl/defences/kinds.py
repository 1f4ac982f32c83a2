"""The kinds of defence besides ART's preprocessors and postprocessors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from art_cl.errors import InputError
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.estimators.model import ContinualModel
from art_cl.progress import Tick
from art_cl.training.recipe import Recipe


@dataclass(frozen=True)
class InputSpec:
    """What a defence that names the argument `input_spec` is told. Samples run from 0 to 1, with any channels first.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :param device: where the model runs.
    :param scenario: `domain`, `task` or `class`.
    """

    input_shape: tuple[int, ...]
    nb_classes: int
    device: str
    scenario: str = "domain"

    def require_images(self) -> None:
        """:raises InputError: if the samples are not images."""
        if len(self.input_shape) != 3:
            raise InputError(f"it needs images, but the samples have shape {self.input_shape}")


@dataclass(frozen=True)
class Suspects:
    """One task's samples before a filter.

    :param x: samples, shape `(n, *input_shape)`.
    :param y: their labels, shape (n,).
    :param x_trusted: a few samples of the task that are known to be clean.
    :param y_trusted: their labels.
    :param trial: gives a fork of the model that has been trained on all the suspects.
    :param texts: where the samples encode texts: those of the suspects, and those of the trusted samples.
    :param encode: from further texts to samples.
    """

    x: np.ndarray
    y: np.ndarray
    x_trusted: np.ndarray
    y_trusted: np.ndarray
    trial: Callable[[], ContinualModel]
    texts: tuple[np.ndarray, np.ndarray] | None = None
    encode: Callable[[np.ndarray], np.ndarray] | None = None


class _Remembering:
    """A run stores the model after the clean tasks, and starts each arm from that. Memory across tasks goes with it."""

    def state_dict(self) -> dict[str, Any]:
        """:return: by default the public attributes, which must be made of arrays, numbers, lists and dicts."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what it remembered.

        :param state: what `state_dict` returned.
        """
        vars(self).update(state)


class Filter(_Remembering, ABC):
    """Decides which samples of each task the learner gets.

    The defender holds `trusted_rows` clean samples of the task.
    """

    trusted_rows = 0

    @abstractmethod
    def keep(self, suspects: Suspects) -> np.ndarray:
        """Decide which samples the learner gets.

        :param suspects: the task's samples, with a few trusted ones.
        :return: one flag a suspect.
        """


class Trainer(_Remembering, ABC):
    """Takes the place of `fit`."""

    def check(self, classifier: ContinualPyTorchClassifier, recipe: Recipe) -> None:
        """Refuse, before any training, what it could not train.

        :param classifier: like those that `train` will get.
        :param recipe: likewise.
        :raises InputError: by default, for a learner that takes no steps.
        """
        if classifier.learner.solves:
            raise InputError(f"{classifier.learner.name} solves for its head, so it takes no trainer.")

    @abstractmethod
    def train(
        self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, recipe: Recipe, tick: Tick
    ) -> None:
        """Train on one task, which is closed afterwards.

        :param classifier: the model to train, in place.
        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels, one-hot.
        :param recipe: the epochs and the batch size.
        :param tick: is called with the share of the work done.
        """
