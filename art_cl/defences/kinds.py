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
class Site:
    """What a defence that names the argument `site` is told. Rows run from 0 to 1, with any channels first."""

    input_shape: tuple[int, ...]
    nb_classes: int
    device: str
    scenario: str = "domain"

    def require_images(self) -> None:
        if len(self.input_shape) != 3:
            raise InputError(f"it needs images, but the rows have shape {self.input_shape}")


@dataclass(frozen=True)
class Suspects:
    """One task's rows before a filter. `trial()` gives a fork of the model that has been trained on all of them."""

    x: np.ndarray
    y: np.ndarray
    x_trusted: np.ndarray
    y_trusted: np.ndarray
    trial: Callable[[], ContinualModel]


class _Remembering:
    """A run stores the model after the clean tasks, and starts each arm from that. Memory across tasks goes with it."""

    def state_dict(self) -> dict[str, Any]:
        """By default the public attributes, which must be made of arrays, numbers, lists and dicts."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Filter(_Remembering, ABC):
    """Decides which rows of each task the learner gets. The defender holds `trusted_rows` clean rows of the task."""

    trusted_rows = 0

    @abstractmethod
    def keep(self, suspects: Suspects) -> np.ndarray:
        """One flag a suspect."""


class Trainer(_Remembering, ABC):
    """Takes the place of `fit`."""

    @abstractmethod
    def train(
        self, classifier: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray, recipe: Recipe, tick: Tick
    ) -> None:
        """`y` is one-hot. The task is closed afterwards."""
