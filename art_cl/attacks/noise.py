"""The control that spends an attack's budget at random."""

from typing import ClassVar

import numpy as np
from art.estimators.classification import PyTorchClassifier

from art_cl.attacks.base import CleanLabelAttack, Proposal, Traits, random_indices
from art_cl.progress import Tick


class RandomNoiseAttack(CleanLabelAttack):
    """Moves every feature of some samples by +eps or −eps at random.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param seed: fixes every random choice; by default it is drawn from `np.random`.
    :param rows: which ones; by default random ones. As a control, it takes an attack's `poison_indices`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [*CleanLabelAttack.attack_params, "rows"]
    traits = Traits(reads_weights=False, reads_target_rows=False, picks_rows=False, streams=True)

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
        chosen = random_indices(len(x), count, rng) if self.rows is None else np.asarray(self.rows)
        low, high = self.box(np.asarray(x[chosen]))
        return chosen, np.where(rng.integers(2, size=low.shape, dtype=bool), high, low)
