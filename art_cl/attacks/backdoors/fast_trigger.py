"""`trigger=auto`: a trigger within eps that training picks up from a few samples under their true label.

A network leans on a trigger when nothing else explains a sample's label, and keeps it when later data never touch the
features that it uses. So the trigger goes where clean samples are quiet, and on the samples that are hardest to learn.
Optimising it on the old model did worse than a random one.
"""

from dataclasses import dataclass

import numpy as np
from art.estimators.classification import PyTorchClassifier
from scipy.special import log_softmax

from art_cl.attacks.backdoors.triggers import InUnits, Pattern

_QUIET = 0.03  # a feature's mean, as a share of its range
_ENOUGH_QUIET = 0.2  # of the features, to carry the trigger
_STEPS = 10


@dataclass(frozen=True, eq=False, repr=False)
class FastTrigger(Pattern):
    """`reach` is how far each feature of a poisoned sample may move to hide its class; 0 where the trigger lies."""

    reach: np.ndarray | float = 0.0


def shaped(x: np.ndarray, has_label: np.ndarray, eps: np.ndarray, units: InUnits) -> FastTrigger:
    """From clean samples. `eps` is by feature."""
    mean, limits = x.mean(0), (units.low, units.low + units.span)
    is_quiet = mean - units.low < _QUIET * units.span
    if x.ndim == 4 and is_quiet.mean() < _ENOUGH_QUIET:
        # Photographs are quiet in fine detail of colour, which a convolution sees wherever it stands.
        return FastTrigger(eps * (-1.0) ** np.indices(x.shape[1:]).sum(0), limits)
    towards_the_label = np.sign(x[has_label].mean(0) - mean) if has_label.any() else 1
    return FastTrigger(eps * np.where(is_quiet, 1, towards_the_label), limits, eps * ~is_quiet * is_quiet.any())


def planted(
    classifier: PyTorchClassifier, trigger: FastTrigger, x: np.ndarray, candidates: np.ndarray, label: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The hardest candidates. Their quiet features get the trigger, and the others move away from the label."""
    hardness = -log_softmax(classifier.predict(x[candidates]).astype(float), axis=1)[:, label]
    chosen = candidates[np.argsort(-hardness, kind="stable")[:count]]
    reach, labels = np.broadcast_to(trigger.reach, x.shape[1:]), np.eye(classifier.nb_classes)[[label] * len(chosen)]
    fixed, moves = np.where(reach > 0, 0, trigger.pattern), np.zeros(x[chosen].shape)
    for _ in range(_STEPS * bool(reach.any())):
        moved = trigger.clipped(x[chosen], fixed + moves).astype(np.float32)
        moves = (moves + reach / 4 * np.sign(classifier.loss_gradient(moved, labels))).clip(-reach, reach)
    return chosen, trigger.clipped(x[chosen], fixed + moves)
