"""Elastic weight consolidation (Kirkpatrick et al., 2017) and its online form (Schwarz et al., 2018)."""

import torch
from torch import Tensor

from art_cl.errors import check_count, check_number
from art_cl.learners.penalty import QuadraticPenalty
from art_cl.training.network import Network
from art_cl.training.per_sample import mean_gradient_size, sample_rows


def fisher_diagonal(network: Network, x: Tensor) -> dict[str, Tensor]:
    """The mean over samples of each sample's squared log-likelihood gradient, at the label that the model predicts."""
    return mean_gradient_size(network, x, lambda logits: logits.log_softmax(1).max(1).values, torch.square)


class EWC(QuadraticPenalty):
    """½ · strength · Σ_tasks Σ F (θ − θ_task)², with the Fisher diagonal F from `fisher_rows` random samples.

    :param strength: the weight of the penalty, λ.
    :param fisher_rows: how many random samples of a task estimate the Fisher diagonal.
    """

    def __init__(self, strength: float = 500.0, fisher_rows: int = 600) -> None:
        check_count("fisher_rows", fisher_rows)
        self.fisher_rows = fisher_rows
        super().__init__(strength)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        # A sum of quadratics is one quadratic about the Fisher-weighted mean of their anchors.
        for name, fisher in fisher_diagonal(network, sample_rows(x, self.fisher_rows)).items():
            weight = network.weights[name].detach()
            total = self.importance.get(name, 0.0) + fisher
            share = torch.where(total > 0, fisher / total, 1.0)
            self.anchor[name] = torch.lerp(self.anchor.get(name, weight), weight, share)
            self.importance[name] = total


class OnlineEWC(EWC):
    """½ · strength · Σ F (θ − θ_last)², with F ← gamma · F + F_new.

    :param strength: the weight of the penalty, λ.
    :param fisher_rows: how many random samples of a task estimate the Fisher diagonal.
    :param gamma: how much of the old Fisher diagonal is kept at each task.
    """

    def __init__(self, strength: float = 500.0, fisher_rows: int = 600, gamma: float = 1.0) -> None:
        check_number("gamma", gamma, zero=True, most=1)
        self.gamma = gamma
        super().__init__(strength, fisher_rows)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        self.consolidate(network, fisher_diagonal(network, sample_rows(x, self.fisher_rows)), self.gamma)
