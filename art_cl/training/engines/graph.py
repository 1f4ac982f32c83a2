"""Autograd's step as a CUDA graph, for any module that can be captured."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

from art_cl.torch_internals import has_hooks
from art_cl.training.batches import Batches
from art_cl.training.engines.autograd import take_step
from art_cl.training.graphs import repeat
from art_cl.training.learner import Learner
from art_cl.training.network import Network


def obstacle(network: Network, learner: Learner, optimizer: Optimizer) -> str | None:
    if network.device.type != "cuda":
        return "a CUDA device"
    if has_hooks(optimizer) or network.is_hooked():
        return "a model and an optimiser without hooks"
    counts_on_device = all(group.get("fused") or group.get("capturable") for group in optimizer.param_groups)
    if not (type(optimizer) is SGD or (type(optimizer) in (Adam, AdamW) and counts_on_device)):
        return "SGD, or Adam or AdamW that is fused or capturable"
    return None if learner.can_be_captured else "a learner that declares capturable = True"


def train_epoch(
    network: Network, learner: Learner, optimizer: Optimizer, batches: Batches
) -> tuple[Tensor, str | None]:
    total, hindrances = torch.zeros((), device=network.device), []

    def step(order: Tensor, position: Tensor) -> None:
        take_step(network, learner, optimizer, batches.rows(order.index_select(0, position)[0]), total)
        position.add_(1)

    holders = [*network.model.modules(), network.criterion, batches.augment]
    with _capturable(optimizer), torch.compiler.set_stance("force_eager"):
        for order in batches.runs():
            position = torch.zeros(1, dtype=torch.int64, device=network.device)
            hindrances.append(repeat(partial(step, order, position), len(order), network.device, holders))
    optimizer.zero_grad()  # they lie in the graph's memory, which the next graph takes over
    return total, next(filter(None, hindrances), None)


@contextmanager
def _capturable(optimizer: Optimizer) -> Iterator[None]:
    """A fused Adam can be captured as it is, but refuses without the flag."""
    groups = [group for group in optimizer.param_groups if group.get("capturable") is False]
    try:
        for group in groups:
            group["capturable"] = True
        yield
    finally:
        for group in groups:
            group["capturable"] = False
