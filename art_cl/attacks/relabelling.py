"""One wrong label for each class of the target task, from the confusions that a model already has."""

import torch
from torch import Tensor

from art_cl.training.network import Network


def confusions(network: Network, logits: Tensor, y: Tensor) -> Tensor:
    """Entry (c, d) is the mean probability of class d on samples of class c; −1 where d is no rival of c."""
    members = torch.nn.functional.one_hot(y, logits.shape[1]).to(logits.dtype)
    means = members.T @ logits.softmax(1) / members.sum(0).clamp_min(1)[:, None]
    classes = torch.arange(len(means), device=means.device)
    return network.within_head(means, classes, others=-1.0).fill_diagonal_(-1)


def nearest_class(confused: Tensor) -> Tensor:
    """Each class goes to its likeliest rival. Several may share one, which one push then serves."""
    return confused.argmax(1)


def one_class(confused: Tensor) -> Tensor:
    """Every class goes to the rival that draws most mistakes: all to the same, and that one to the runner-up."""
    drawn = confused.clamp_min(0).sum(0)
    return torch.where(confused < 0, -1.0, drawn).argmax(1)


RELABELLINGS = {"nearest-class": nearest_class, "one-class": one_class}
