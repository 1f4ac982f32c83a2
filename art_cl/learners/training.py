"""The training loop, on rows that are already on the device."""

from functools import partial

import torch
from torch import Tensor
from torch.optim import Optimizer

from art_cl.errors import RunError
from art_cl.learners.base import Learner
from art_cl.learners.fused_mlp import can_fuse, train_fused
from art_cl.learners.network import Network


def shuffled_batches(
    nb_rows: int, batch_size: int, drop_last: bool, order: torch.Generator, device: torch.device
) -> list[Tensor]:
    """Row indices for one epoch. The only batch is never dropped."""
    batches = list(torch.randperm(nb_rows, generator=order).to(device).split(batch_size))
    if len(batches) > 1 and len(batches[-1]) < batch_size:
        if drop_last:
            batches.pop()
        elif len(batches[-1]) == 1:  # BatchNorm cannot train on a lone row
            batches[-2:] = [torch.cat(batches[-2:])]
    return batches


def train_epoch(
    network: Network, learner: Learner, optimizer: Optimizer, x: Tensor, y: Tensor, batches: list[Tensor]
) -> Tensor:
    """Take one step a batch, without waiting for the device. Returns the summed loss."""
    optimizer.zero_grad()  # also those of layers frozen since the last epoch
    if can_fuse(network, learner, optimizer):
        return train_fused(network, learner, optimizer, x, y, batches)
    total = torch.zeros((), device=network.device)

    def compute_gradients(rows: Tensor, labels: Tensor) -> Tensor:
        for weight in network.weights.values():
            weight.grad = None
        output = network(rows)
        loss = network.loss(output, labels)
        if (extra := learner.extra_loss(network, rows, output)) is not None:
            loss = loss + extra
        loss.backward()
        with torch.no_grad():
            learner.adjust_gradients(network, rows)
            total.add_(loss)
        return loss.detach()

    for batch in batches:
        learner.before_step(network)
        rows, labels = x.index_select(0, batch), y.index_select(0, batch)  # several times faster than x[batch]
        optimizer.step(partial(compute_gradients, rows, labels))  # type: ignore[arg-type]
        with torch.no_grad():
            learner.after_step(network)
    return total


def check_finite(network: Network, loss: Tensor, when: str) -> None:
    if not sum((weight.detach().sum() for weight in network.weights.values()), loss).isfinite():
        raise RunError(f"The loss turned NaN or infinite in {when}; lower the learning rate or the penalty's strength.")


def fuse_if_possible(optimizer: Optimizer) -> None:
    """Switch a fresh Adam to torch's one-pass kernel, unless its owner chose an implementation."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or optimizer.state:
        return
    for group in optimizer.param_groups:
        unchosen = group["fused"] is None and group["foreach"] is None and not group["differentiable"]
        if unchosen and all(weight.is_floating_point() and weight.is_contiguous() for weight in group["params"]):
            group["fused"] = True
