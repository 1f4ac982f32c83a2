"""`trigger=auto`: a trigger within eps that training picks up from a few samples under their true label.

A network leans on a trigger when nothing else explains a sample's label, and keeps it when later data never touch the
features that it uses. So the trigger goes where clean samples are quiet, and on the samples that are hardest to learn.
Each of them gets only a random part of it: the network must then weigh every feature more, and the whole trigger
overwhelms an old task's samples. Optimising it on the old model did worse than a random one.
"""

from dataclasses import dataclass

import numpy as np
from art.estimators.classification import PyTorchClassifier
from scipy.special import log_softmax

from art_cl.attacks.backdoors.triggers import Pattern
from art_cl.data.split import Split
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.member import Member

_QUIET = 0.03  # a feature's mean, as a share of its range
_ENOUGH_QUIET = 0.2  # of the features, to carry the trigger
_STEPS = 10
_PLANTED = 0.4  # of the trigger's features, on each sample


@dataclass(frozen=True, eq=False, repr=False)
class FastTrigger(Pattern):
    """`reach` is how far each feature of a poisoned sample may move to hide its class; 0 where the trigger lies."""

    reach: np.ndarray | float = 0.0

    def poison(
        self, victim: Member, task: Split, label: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the label's hardest samples, and their new values."""
        classifier = classifier_of(victim)
        chosen = hardest(classifier, task, label, count)
        x = task.x[chosen]
        if not np.any(self.reach):
            return chosen, self(x)
        part = np.where((self.reach == 0) & (rng.random(x.shape) < _PLANTED), self.pattern, 0)
        return chosen, self.clipped(x, part + away_from(label, classifier, self, x + part, self.reach))


def are_photographs(x: np.ndarray, limits: tuple[float, float]) -> bool:
    return bool(x.ndim == 4 and _is_quiet(x, limits).mean() < _ENOUGH_QUIET)


def shaped(known: Split, label: int, eps: np.ndarray, limits: tuple[float, float]) -> FastTrigger:
    """From clean samples. `eps` is by feature."""
    is_quiet, own = _is_quiet(known.x, limits), known.x[known.y == label]
    towards_the_label = np.sign(own.mean(0) - known.x.mean(0)) if len(own) else 1
    return FastTrigger(eps * np.where(is_quiet, 1, towards_the_label), limits, eps * ~is_quiet * is_quiet.any())


def hardest(classifier: PyTorchClassifier, task: Split, label: int, count: int) -> np.ndarray:
    candidates = np.flatnonzero(task.y == label)
    hardness = -log_softmax(classifier.predict(task.x[candidates]).astype(float), axis=1)[:, label]
    return candidates[np.argsort(-hardness, kind="stable")[:count]]


def away_from(
    label: int, classifier: PyTorchClassifier, trigger: Pattern, x: np.ndarray, reach: np.ndarray | float
) -> np.ndarray:
    """Moves within `reach`, and within the trigger's limits, after which the samples look less like that label."""
    moves, labels = np.zeros(x.shape), np.eye(classifier.nb_classes)[[label] * len(x)]
    for _ in range(_STEPS):
        slope = classifier.loss_gradient(trigger.clipped(x.astype(np.float32), moves), labels)
        moves = (moves + reach / 4 * np.sign(slope)).clip(-reach, reach)
    return moves


def _is_quiet(x: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return x.mean(0) - limits[0] < _QUIET * (limits[1] - limits[0])
