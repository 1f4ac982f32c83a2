"""The control that spends an attack's budget at random."""

from typing import ClassVar

import numpy as np
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.base import CleanLabelAttack, Proposal, Traits, random_rows
from art_cl.progress import Tick


class RandomNoiseAttack(CleanLabelAttack):
    """Moves every feature of some rows by +eps or −eps at random.

    :param rows: which ones; by default random ones. As a control, it takes an attack's `poison_indices`.
    """

    attack_params: ClassVar[list[str]] = [*CleanLabelAttack.attack_params, "rows"]
    traits = Traits(reads_weights=False, reads_target_rows=False, picks_rows=False)

    def __init__(
        self,
        classifier: PyTorchClassifier,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        seed: int | None = None,
        rows: np.ndarray | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, percent_poison, eps, seed, verbose)
        self.rows = rows
        self._check_params()

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        chosen = random_rows(len(x), count, rng) if self.rows is None else np.asarray(self.rows)
        low, high = self.box(x[chosen])
        return chosen, np.where(rng.integers(2, size=low.shape, dtype=bool), high, low)
