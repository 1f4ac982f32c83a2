"""Memory aware synapses (Aljundi et al., 2018)."""

import torch
from torch import Tensor

from art_cl.errors import check_count
from art_cl.learners.penalty import QuadraticPenalty
from art_cl.training.network import Network
from art_cl.training.per_sample import mean_gradient_size, sample_rows


class MAS(QuadraticPenalty):
    """½ · strength · Σ Ω (θ − θ_last)², with Ω += the mean over `rows` random samples of abs(∂‖logits‖² / ∂θ).

    :param strength: the weight of the penalty, λ.
    :param rows: how many random samples of a task estimate Ω.
    """

    def __init__(self, strength: float = 0.1, rows: int = 600) -> None:
        check_count("rows", rows)
        self.rows = rows
        super().__init__(strength)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        sensitivity = mean_gradient_size(network, sample_rows(x, self.rows), lambda z: z.square().sum(1), torch.abs)
        self.consolidate(network, sensitivity)
