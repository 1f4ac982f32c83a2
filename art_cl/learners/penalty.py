"""The diagonal quadratic that every penalty here reduces to."""

import torch
from torch import Tensor

from art_cl.errors import check_number
from art_cl.learners.base import Learner
from art_cl.learners.network import Network


class QuadraticPenalty(Learner):
    """½ · strength · Σ importance · (θ − anchor)², at the same cost after any number of tasks.

    Subclasses set `importance` and `anchor`, by weight name, in `end_task`.
    """

    def __init__(self, strength: float) -> None:
        check_number("strength", strength, zero=True)
        self.strength = strength
        super().__init__()

    def reset(self) -> None:
        self.importance: dict[str, Tensor] = {}
        self.anchor: dict[str, Tensor] = {}

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        names = [name for name in self.importance if name in network.weights]
        if names:
            drift = torch._foreach_sub([network.weights[n] for n in names], [self.anchor[n] for n in names])
            gradients = [network.gradient(n) for n in names]
            torch._foreach_addcmul_(gradients, [self.importance[n] for n in names], drift, self.strength)

    def consolidate(self, network: Network, importance: dict[str, Tensor], decay: float = 1.0) -> None:
        """Add `importance` to `decay` times the stored one, and anchor at the present weights."""
        for name, new in importance.items():
            self.importance[name] = decay * self.importance.get(name, 0.0) + new
        self.anchor.update(network.snapshot())


class L2(QuadraticPenalty):
    """½ · strength · ‖θ − θ_last‖²: every weight matters equally."""

    def __init__(self, strength: float = 0.1) -> None:
        super().__init__(strength)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        self.consolidate(network, {name: torch.ones_like(w) for name, w in network.weights.items()}, decay=0.0)
