"""The paper's baseline, which is not clean-label."""

from typing import Any, ClassVar

import numpy as np
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.base import SamplePoisoningAttack, Traits, other_labels, poison_count
from art_cl.data.lazy import joined
from art_cl.errors import check_no_keywords
from art_cl.estimators.continual import member_of
from art_cl.progress import Tick, silent


class LabelFlipAttack(SamplePoisoningAttack):
    """Appends samples of the target task under wrong labels, `percent_poison` times as many as `x` has.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param x_target: training samples of the task to be forgotten, shape `(n, *input_shape)`.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: how many samples to append, as a share of the task's.
    :param seed: fixes every random choice; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [*SamplePoisoningAttack.attack_params, "x_target", "y_target"]
    traits = Traits(streams=True, reads_weights=False, picks_rows=False, clean_label=False)

    def __init__(
        self,
        classifier: PyTorchClassifier,
        x_target: np.ndarray,
        y_target: np.ndarray,
        percent_poison: float = 0.1,
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, percent_poison, seed, verbose)
        self.x_target = x_target
        self.y_target = y_target
        self._check_params()

    def _check_params(self) -> None:
        super()._check_params()
        self._target = self._checked(self.x_target, self.y_target, "_target")

    def poison(
        self, x: np.ndarray, y: np.ndarray | None = None, progress: Tick = silent, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `x` and `y` followed by the flipped samples, which `poison_indices` names."""
        check_no_keywords("poison", kwargs)
        x, _ = self._checked(x, y)
        y = np.asarray(y)
        x_target, y_target = self._target
        rng, count, nb_classes = self._new_rng(), poison_count(self.percent_poison, len(x)), self.estimator.nb_classes
        chosen = rng.choice(len(x_target), count, replace=count > len(x_target))
        flipped = other_labels(y_target[chosen], member_of(self.estimator).network(), rng)
        if y.shape[1:] == (nb_classes,):
            flipped = flipped[:, None] == np.arange(nb_classes)
        self.poison_indices = np.arange(len(x), len(x) + count)
        return (
            joined([x, x_target[chosen].astype(x.dtype)]),
            np.concatenate([y, flipped.reshape(count, *y.shape[1:]).astype(y.dtype)]),
        )
