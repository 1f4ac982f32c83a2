"""The simplest penalty."""

import torch
from torch import Tensor

from art_cl.learners.penalty import QuadraticPenalty
from art_cl.training.network import Network


class L2(QuadraticPenalty):
    """½ · strength · ‖θ − θ_last‖²: every weight matters equally.

    :param strength: the weight of the penalty, λ.
    """

    def __init__(self, strength: float = 0.1) -> None:
        super().__init__(strength)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        self.consolidate(network, {name: torch.ones_like(w) for name, w in network.weights.items()}, decay=0.0)
