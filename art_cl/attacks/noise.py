"""The control that spends an attack's budget at random."""

import numpy as np
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.base import CleanLabelAttack, Proposal, random_rows
from art_cl.progress import Tick


class RandomNoiseAttack(CleanLabelAttack):
    """Moves every feature of random rows by +eps or −eps at random."""

    def __init__(
        self, classifier: PyTorchClassifier, percent_poison: float = 0.1, eps: float = 0.1, seed: int | None = None
    ) -> None:
        super().__init__(classifier, percent_poison, eps, seed)
        self._check_params()

    def _propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        chosen = random_rows(len(x), count, rng)
        low, high = self._box(x[chosen])
        return chosen, np.where(rng.integers(2, size=low.shape, dtype=bool), high, low)
