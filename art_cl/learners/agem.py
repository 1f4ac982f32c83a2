"""Averaged gradient episodic memory (Chaudhry et al., 2019)."""

import torch
from torch import Tensor

from art_cl.learners.replay import Reservoir
from art_cl.training.network import Network


class AGEM(Reservoir):
    """Removes the part of a step that hurts the remembered samples.

    :param memory: how many samples it keeps, over all tasks.
    """

    capturable = True

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        if not self.kept:
            return
        with torch.enable_grad():
            loss = self.remembered_loss(network, len(x))
            reference = torch.autograd.grad(loss, [*network.weights.values()], materialize_grads=True)
        pairs = list(zip(map(network.gradient, network.weights), reference, strict=True))
        conflict = torch.stack([(gradient * old).sum() for gradient, old in pairs]).sum().clamp_max(0)
        scale = conflict / torch.stack([old.square().sum() for old in reference]).sum().clamp_min(1e-30)
        for gradient, old in pairs:
            gradient.addcmul_(old, scale, value=-1)
