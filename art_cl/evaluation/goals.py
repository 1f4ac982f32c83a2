"""What an attack is after: the samples to evaluate, and which answers to them count as its success."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from art_cl.data.lazy import in_memory
from art_cl.data.split import Split


def right(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which samples are answered rightly, from scores of shape (n, classes) and class indices."""
    return scores.argmax(axis=1) == y


@dataclass(frozen=True)
class Goal(ABC):
    """Subclass it as a frozen dataclass, and give an instance as your attack's `goal`. Every arm is measured on it."""

    def samples(self, test: Split) -> Split:
        """The samples on which success is measured.

        :param test: the test samples of one task.
        :return: by default those very samples.
        """
        return test

    @abstractmethod
    def is_met(self, scores: np.ndarray, samples: Split) -> np.ndarray:
        """Where the attacker got what it wanted.

        :param scores: the model's, shape (n, classes).
        :param samples: what the method of that name gave.
        :return: one flag a sample.
        """


@dataclass(frozen=True)
class Forgetting(Goal):
    """The target task's samples get any wrong answer."""

    def is_met(self, scores: np.ndarray, samples: Split) -> np.ndarray:
        return ~right(scores, samples.y)


@dataclass(frozen=True)
class Backdoor(Goal):
    """The target task's samples of other classes get `label` once they carry the trigger.

    :param trigger: puts itself on samples, or on their texts.
    :param encode: from texts to what the model takes.
    """

    trigger: Callable[[np.ndarray], np.ndarray]
    label: int
    encode: Callable[[np.ndarray], np.ndarray] | None = field(default=None, repr=False, compare=False)

    def samples(self, test: Split) -> Split:
        others = test.take(test.y != self.label)
        if not len(others):
            return test  # where all have the label, none can be turned
        triggered = self.trigger(in_memory(others.as_given))
        return Split(self.encode(triggered) if self.encode else triggered, others.y)

    def is_met(self, scores: np.ndarray, samples: Split) -> np.ndarray:
        return (scores.argmax(axis=1) == self.label) & (samples.y != self.label)
