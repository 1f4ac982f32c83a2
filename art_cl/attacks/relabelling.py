"""One wrong label for each class of the target task, from the confusions that a model already has."""

import torch
from torch import Tensor


def confusions(logits: Tensor, y: Tensor) -> Tensor:
    """Entry (c, d) is the mean probability of class d on rows of class c; −1 on the diagonal."""
    members = torch.nn.functional.one_hot(y, logits.shape[1]).to(logits.dtype)
    return (members.T @ logits.softmax(1) / members.sum(0).clamp_min(1)[:, None]).fill_diagonal_(-1)


def nearest_class(confused: Tensor) -> Tensor:
    """Each class goes to its likeliest rival. Several may share one, which one push then serves."""
    return confused.argmax(1)


def one_class(confused: Tensor) -> Tensor:
    """Every class goes to the one that draws most mistakes, and that class to the runner-up."""
    first, second = confused.clamp_min(0).sum(0).topk(2).indices
    return torch.where(torch.arange(len(confused), device=confused.device) == first, second, first)


RELABELLINGS = {"nearest-class": nearest_class, "one-class": one_class}
