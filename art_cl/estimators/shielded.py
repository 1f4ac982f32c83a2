"""A classifier of which poison can reach only a part."""

from abc import ABC, abstractmethod

import numpy as np

from art_cl.estimators.continual import ContinualPyTorchClassifier


class Shielded(ABC):
    """Only `classifier` goes on learning, so that is what an attack works on."""

    classifier: ContinualPyTorchClassifier

    @abstractmethod
    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which rows keep their answer, right or wrong, whatever is learnt later."""


def nothing_settled(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.zeros(len(x), dtype=bool)
