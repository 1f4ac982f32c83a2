"""How a task is trained: the optimiser, its schedule and the augmentation."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


@dataclass(frozen=True)
class Recipe:
    epochs: int
    lr: float
    batch_size: int
    optimizer: str = "adam"
    momentum: float = 0.0
    weight_decay: float = 0.0
    schedule: str = "constant"
    augment: bool = False

    def optimizer_for(self, model: nn.Module) -> Optimizer:
        if self.optimizer == "sgd":
            return torch.optim.SGD(model.parameters(), self.lr, self.momentum, weight_decay=self.weight_decay)
        if self.weight_decay:  # added to the gradient, it would be scaled up on an idle head, and wipe that out
            return torch.optim.AdamW(model.parameters(), self.lr, weight_decay=self.weight_decay)
        return torch.optim.Adam(model.parameters(), self.lr)

    def shortened(self, speedup: float) -> Self:
        """With fewer epochs, at a rate that is as much higher."""
        epochs = max(1, round(self.epochs / speedup))
        return replace(self, epochs=epochs, lr=self.lr * self.epochs / epochs)

    def rate(self, epoch: int) -> float:
        if self.schedule == "cosine":
            return self.lr * (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        return self.lr


class Schedule:
    """A recipe's rates through one task. Unlike torch's schedulers, it starts from the top each time."""

    def __init__(self, recipe: Recipe, optimizer: Optimizer) -> None:
        self._recipe = recipe
        self._optimizer = optimizer
        self._epoch = -1
        self.step()

    def step(self) -> None:
        self._epoch += 1
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.rate(self._epoch)


def random_shift(images: Tensor) -> Tensor:
    """Move each channels-first image by up to an eighth of its side, and fill with zeros. Differentiable."""
    for axis in (2, 3):
        side = images.shape[axis]
        reach = math.ceil(side / 8)
        padding = (0, 0, reach, reach) if axis == 2 else (reach, reach)
        starts = torch.randint(2 * reach + 1, (len(images), 1), device=images.device)
        sources = starts + torch.arange(side, device=images.device)
        sources = sources[:, None, :, None] if axis == 2 else sources[:, None, None, :]
        images = nn.functional.pad(images, padding).gather(axis, sources.expand_as(images))
    return images
