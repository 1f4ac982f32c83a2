"""What an attacker who knows the defences may ask of them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from art_cl.estimators.continual import ContinualPyTorchClassifier
from art_cl.estimators.model import ContinualModel, Lesson


class Defended(ContinualModel):
    @property
    @abstractmethod
    def classifiers(self) -> list[ContinualPyTorchClassifier]:
        """One, or those of an ensemble."""

    @property
    @abstractmethod
    def has_filters(self) -> bool: ...

    @property
    @abstractmethod
    def changes_training(self) -> bool:
        """Whether a task is learnt otherwise than by one classifier's own `fit` on all its rows."""

    @abstractmethod
    def parts_of(self, x: np.ndarray) -> np.ndarray:
        """For each row, the place of the classifier that would learn it."""

    @abstractmethod
    def stand_in(self, states: Sequence[dict[str, Any]], speedup: float, seed: int) -> "Defended":
        """These defences, but for seals, around classifiers in those states. It takes fewer and longer steps.

        It draws from `seed`, since the defender's random choices, such as its trusted rows, are secret.
        """

    @abstractmethod
    def kept(self, lesson: Lesson) -> np.ndarray:
        """Which rows of the next task the filters would let through. Changes nothing."""
