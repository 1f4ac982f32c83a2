"""ART's common NumPy preprocessors, in torch, so that a crafting step need not read its samples back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from art.defences import preprocessor as art
from torch import Tensor

from art_cl.training.batches import SAMPLES_AT_ONCE

Processed = tuple[Tensor, Tensor | None]


def twin_of(step: Any, x: Tensor) -> Callable[[Any, Tensor, Any], Processed] | None:
    """The function that does to these samples what `step` would, if there is one."""
    if any(np.ndim(bound) for bound in (() if getattr(step, "clip_values", None) is None else step.clip_values)):
        return None
    if not x.is_floating_point() or (hasattr(step, "channels_first") and x.ndim != 4):
        return None
    if type(step) is art.Cutout and len({x.shape[axis] for axis in _sides(step)}) > 1:  # ART confuses the two sides
        return None
    return _TWINS.get(type(step))


def _squeezed(step: art.FeatureSqueezing, x: Tensor, y: Tensor | None) -> Processed:
    low, high = map(float, step.clip_values)
    levels = 2**step.bit_depth - 1
    return (((x - low) / (high - low)).double() * levels).round_().div_(levels).mul_(high - low).add_(low), y


def _with_smooth_labels(step: art.LabelSmoothing, x: Tensor, y: Tensor | None) -> Processed:
    if y is None:
        raise ValueError("Labels `y` cannot be None.")
    return x, torch.where(y == 1, step.max_value, torch.where(y == 0, (1 - step.max_value) / (y.shape[1] - 1), y))


def _with_noise(step: art.GaussianAugmentation, x: Tensor, y: Tensor | None) -> Processed:
    if not step.augmentation:
        return _clipped(step, x + step.sigma * torch.randn_like(x)), y
    drawn = torch.randint(len(x), (int(len(x) * step.ratio),), device=x.device)
    noisy = x[drawn].add_(torch.randn_like(x[drawn]), alpha=step.sigma)
    return _clipped(step, torch.cat([x, noisy])), None if y is None else torch.cat([y, y[drawn]])


def _smoothed(step: art.SpatialSmoothing, x: Tensor, y: Tensor | None) -> Processed:
    size = step.window_size

    def medians(images: Tensor) -> Tensor:
        for axis in _sides(step):
            side = images.shape[axis]
            places = (torch.arange(side + size - 1, device=x.device) - size // 2) % (2 * side)
            images = images.index_select(axis, torch.minimum(places, 2 * side - 1 - places)).unfold(axis, size, 1)
        return images.flatten(-2).neg().median(-1).values.neg()  # of two middle values SciPy takes the upper

    return _clipped(step, torch.cat([medians(images) for images in x.split(SAMPLES_AT_ONCE)])), y


def _cut_out(step: art.Cutout, x: Tensor, y: Tensor | None) -> Processed:
    inside = torch.ones((), dtype=torch.bool, device=x.device)
    for axis in _sides(step):
        side, reach = x.shape[axis], step.length // 2
        offsets = torch.arange(side, device=x.device) - torch.randint(side, (len(x), 1), device=x.device)
        shape = [len(x), *(side if other == axis else 1 for other in (1, 2, 3))]
        inside = inside & ((offsets >= -reach) & (offsets < reach)).view(shape)
    return x.masked_fill(inside, 0), y


def _sides(step: Any) -> tuple[int, int]:
    return (2, 3) if step.channels_first else (1, 2)


def _clipped(step: Any, x: Tensor) -> Tensor:
    return x if step.clip_values is None else x.clamp(*map(float, step.clip_values))


_TWINS: dict[type, Callable[[Any, Tensor, Any], Processed]] = {
    art.FeatureSqueezing: _squeezed,
    art.LabelSmoothing: _with_smooth_labels,
    art.GaussianAugmentation: _with_noise,
    art.SpatialSmoothing: _smoothed,
    art.Cutout: _cut_out,
}
