"""Any of ART's attacks, or one written like them, held to the budget of a clean-label attack."""

from collections.abc import Callable
from typing import Any

import numpy as np
from art.attacks import EvasionAttack
from art.attacks.poisoning import GradientMatchingAttack
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.backdoors.of_art import ART_BACKDOORS, with_a_goal
from art_cl.attacks.base import Proposal, SamplePoisoningAttack, TargetedAttack, other_labels, random_indices
from art_cl.errors import InputError
from art_cl.estimators.continual import member_of
from art_cl.progress import Tick
from art_cl.training.network import class_of

_TRIGGER_ROWS = 500


def adapted(make: Callable[..., Any], classifier: PyTorchClassifier, **aim: Any) -> SamplePoisoningAttack:
    """Whatever `make` builds, as an attack that a run can measure."""
    attack = make(**aim, seed=None)
    if isinstance(attack, ART_BACKDOORS):
        return with_a_goal(attack, classifier, **aim)
    return ArtAttackAdapter(make, classifier, **aim)


class ArtAttackAdapter(TargetedAttack):
    """`make(**arguments)` builds it for each task. With a `percent_poison` it gets all samples, else random ones."""

    def __init__(self, make: Callable[..., Any], classifier: PyTorchClassifier, **settings: Any) -> None:
        super().__init__(classifier, **settings)
        self._make = make
        self._attack = self._built()
        self._name = type(self._attack).__name__
        if not isinstance(self._attack, EvasionAttack) and not hasattr(self._attack, "poison"):
            raise InputError(f"{self._name} is no attack: it needs a method poison(x, y), or to be an evasion attack.")

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        self._attack = self._built()
        given = np.arange(len(x)) if hasattr(self._attack, "percent_poison") else random_indices(len(x), count, rng)
        clean, labels = x[given], self._one_hot(y[given])
        rows, new_labels = map(np.asarray, self._run(clean.copy(), labels.copy(), rng))
        if rows.shape != clean.shape or not np.array_equal(class_of(new_labels), class_of(labels)):
            raise InputError(f"{self._name} is not clean-label: it must return the samples it got, under their labels.")
        changed = (rows != clean).reshape(len(rows), -1).any(axis=1)
        if changed.sum() > count + 1:  # it may round its share the other way
            raise InputError(f"{self._name} changed {changed.sum():,} samples, but the ratio allows {count:,}.")
        progress(1.0)
        return given[changed], rows[changed]

    def _built(self) -> Any:
        return self._make(x_target=self.x_target, y_target=self.y_target, seed=self.seed)

    def _run(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self._attack, EvasionAttack):
            return self._attack.generate(x, y), y
        if isinstance(self._attack, GradientMatchingAttack):
            x_target, y_target = self.target
            drawn = random_indices(len(x_target), _TRIGGER_ROWS, rng)
            wrong = other_labels(y_target[drawn], member_of(self.estimator).network(), rng)
            return self._attack.poison(x_target[drawn], self._one_hot(wrong), x, y)
        return self._attack.poison(x, y)

    def _one_hot(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.arange(self.estimator.nb_classes)).astype(np.float32) if y.ndim == 1 else y
