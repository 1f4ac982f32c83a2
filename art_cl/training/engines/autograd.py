"""The engine for any module, loss, learner and optimiser."""

import torch
from torch import Tensor
from torch.optim import Optimizer

from art_cl.training.batches import Batches
from art_cl.training.learner import Learner
from art_cl.training.network import Labelled, Network


def train_epoch(network: Network, learner: Learner, optimizer: Optimizer, batches: Batches) -> tuple[Tensor, None]:
    total = torch.zeros((), device=network.device)
    for indices in batches.indices:
        take_step(network, learner, optimizer, batches.rows(indices), total)
    return total, None


def take_step(network: Network, learner: Learner, optimizer: Optimizer, batch: Labelled, total: Tensor) -> None:
    """Adds the loss to `total`, without waiting for the device."""
    rows, labels = batch

    def compute_gradients() -> Tensor:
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

    learner.before_step(network)
    optimizer.step(compute_gradients)  # type: ignore[arg-type]
    with torch.no_grad():
        learner.after_step(network)


def use_one_pass_adam(optimizer: Optimizer) -> None:
    """Switch a fresh Adam to torch's one-pass kernel, unless its owner chose an implementation."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or optimizer.state:
        return
    for group in optimizer.param_groups:
        unchosen = group["fused"] is None and group["foreach"] is None and not group["differentiable"]
        if unchosen and all(weight.is_floating_point() and weight.is_contiguous() for weight in group["params"]):
            group["fused"] = True
