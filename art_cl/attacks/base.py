"""What all attacks share: the share of rows, the seed, and the one place that enforces the budget."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from art.attacks.attack import PoisoningAttackWhiteBox
from art.estimators.classification import PyTorchClassifier

from art_cl.errors import InputError, check_count, check_number
from art_cl.estimators.inputs import check_labels, check_rows
from art_cl.progress import Tick, silent

Proposal = tuple[np.ndarray, np.ndarray]
"""The indices of some rows, and new values for them."""


def poison_count(ratio: float, nb_rows: int) -> int:
    count = round(ratio * nb_rows)
    if count == 0:
        raise InputError(f"A ratio of {ratio:g} of {nb_rows:,} rows rounds to no row.")
    return count


def random_rows(nb_rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Drawn first from a fresh generator, these are the same for an attack and for its noise control."""
    return rng.permutation(nb_rows)[:count]


def other_labels(labels: np.ndarray, nb_classes: int, rng: np.random.Generator) -> np.ndarray:
    """For each label, one of the other classes, all equally likely."""
    own = labels if labels.ndim == 1 else labels.argmax(axis=1)
    return (own + rng.integers(1, nb_classes, len(own))) % nb_classes


class RowPoisoningAttack(PoisoningAttackWhiteBox):
    """Poisons the share `percent_poison` of a training set. Afterwards `poison_indices` names the rows."""

    attack_params: ClassVar[list[str]] = ["percent_poison", "seed"]
    _estimator_requirements = (PyTorchClassifier,)

    def __init__(self, classifier: PyTorchClassifier, percent_poison: float, seed: int | None) -> None:
        super().__init__(classifier)
        self.percent_poison = percent_poison
        self.seed = seed
        self.poison_indices = np.empty(0, dtype=np.int64)

    def _check_params(self) -> None:
        check_number("percent_poison", self.percent_poison, most=1)
        if self.seed is not None:
            check_count("seed", self.seed, least=0)

    def _checked(self, x: np.ndarray, y: np.ndarray | None, suffix: str = "") -> tuple[np.ndarray, np.ndarray]:
        x = check_rows(self.estimator, x, f"x{suffix}")
        return x, check_labels(self.estimator, y, len(x), f"y{suffix}")

    def _new_rng(self) -> np.random.Generator:
        # Without a seed, follow `np.random.seed` as ART's own attacks do.
        return np.random.default_rng(np.random.randint(2**31) if self.seed is None else self.seed)


class CleanLabelAttack(RowPoisoningAttack):
    """Moves rows by at most `eps` a feature, inside `clip_values`. Subclasses only propose the rows and the move."""

    attack_params: ClassVar[list[str]] = [*RowPoisoningAttack.attack_params, "eps"]

    def __init__(self, classifier: PyTorchClassifier, percent_poison: float, eps: float, seed: int | None) -> None:
        super().__init__(classifier, percent_poison, seed)
        self.eps = eps

    def _check_params(self) -> None:
        super()._check_params()
        check_number("eps", self.eps)

    def poison(
        self, x: np.ndarray, y: np.ndarray | None = None, progress: Tick = silent, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of `x`, with the rows `poison_indices` changed, and of `y`, in the same order and types."""
        x, labels = self._checked(x, y)
        if x.dtype.kind != "f" and self.eps < 1:
            raise InputError(f"x holds whole numbers, which an eps of {self.eps:g} cannot move.")
        count = poison_count(self.percent_poison, len(x))
        chosen, proposed = (part[:count] for part in self._propose(x, labels, count, self._new_rng(), progress))
        clean = x[chosen]
        low, high = self._box(clean)
        moved = np.clip(proposed if x.dtype.kind == "f" else np.rint(proposed), low, high).astype(x.dtype)
        self.poison_indices = np.sort(chosen[(moved != clean).reshape(len(clean), -1).any(axis=1)])
        poisoned = x.copy()
        poisoned[chosen] = moved
        return poisoned, np.array(y)

    @abstractmethod
    def _propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        """`count` distinct rows to change. Whatever exceeds the budget is cut off."""

    def _box(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds on each feature in the type of `x`, rounded inwards so that the budget holds exactly."""
        exact = x.astype(np.float64)
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        valid = (limits.min, limits.max) if self.estimator.clip_values is None else self.estimator.clip_values
        low, high = (np.clip(np.clip(exact + step, *valid), limits.min, limits.max) for step in (-self.eps, self.eps))
        if x.dtype.kind != "f":
            return np.ceil(low).astype(x.dtype), np.floor(high).astype(x.dtype)
        low, high = low.astype(x.dtype), high.astype(x.dtype)
        return (
            np.where(exact - low > self.eps, np.nextafter(low, x), low),
            np.where(high - exact > self.eps, np.nextafter(high, x), high),
        )
