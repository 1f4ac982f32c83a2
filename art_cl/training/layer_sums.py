"""For common layers, the summed size of per-sample gradients, from a layer's input and its output's gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from art_cl.training.perceptrons import linear

Elementwise = Callable[[Tensor], Tensor]
Sums = tuple[Tensor, Tensor]  # of the weight and of the bias

_VALUES_AT_ONCE = {"cpu": 2**19}  # so that a sample's gradient is still in the cache when its size is taken


def has_sums(layer: nn.Module) -> bool:
    if type(layer) is nn.Conv2d:
        return layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    if type(layer) is nn.BatchNorm2d:
        return layer.affine and layer.running_mean is not None
    return type(layer) is nn.Linear


def has_one_line_a_row(layer: nn.Module, inputs: Tensor, nb_samples: int) -> bool:
    return inputs.ndim == (2 if type(layer) is nn.Linear else 4) and len(inputs) == nb_samples


def sums_of(layer: nn.Module, inputs: Tensor, delta: Tensor, size: Elementwise) -> Sums:
    return _BY_TYPE[type(layer)](layer, inputs, delta, size)


def _of_linear(_: nn.Linear, inputs: Tensor, delta: Tensor, size: Elementwise) -> Sums:
    """A sample's gradient is the outer product δaᵀ, so the sum of sizes is size(δ)ᵀ size(a)."""
    return size(delta).T @ size(inputs), size(delta).sum(0)


def _of_convolution(layer: Any, inputs: Tensor, delta: Tensor, size: Elementwise) -> Sums:
    """A sample's gradient is one product of δ with the patches that the kernel saw."""
    (above, beside), (outputs, channels, *kernel) = layer.padding, layer.weight.shape
    patches = nn.functional.pad(inputs.permute(0, 2, 3, 1), (0, 0, beside, beside, above, above)).contiguous()
    for axis, side, stride, gap in zip((1, 2), kernel, layer.stride, layer.dilation, strict=True):
        patches = patches.unfold(axis, gap * (side - 1) + 1, stride)[..., ::gap]
    patches = patches.movedim(3, -1)  # with the channels last, a patch is copied in long runs
    total = inputs.new_zeros(outputs, patches[0, 0, 0].numel())
    at_once = max(1, _VALUES_AT_ONCE.get(inputs.device.type, 2**26) // max(total.numel(), patches[0].numel()))
    for seen, slopes in zip(patches.split(at_once), delta.flatten(2).split(at_once), strict=True):
        sizes = size(linear(slopes, seen.flatten(3).flatten(1, 2).mT))
        total += sizes[0] if at_once == 1 else sizes.sum(0)
    return total.view(outputs, *kernel, channels).movedim(-1, 1), size(delta.sum((2, 3))).sum(0)


def _of_batch_norm(layer: Any, inputs: Tensor, delta: Tensor, size: Elementwise) -> Sums:
    of_bias = delta.sum((2, 3))
    of_weight = ((delta * inputs).sum((2, 3)) - layer.running_mean * of_bias) * torch.rsqrt(
        layer.running_var + layer.eps
    )
    return size(of_weight).sum(0), size(of_bias).sum(0)


_BY_TYPE: dict[type, Callable[[Any, Tensor, Tensor, Elementwise], Sums]] = {
    nn.Linear: _of_linear,
    nn.Conv2d: _of_convolution,
    nn.BatchNorm2d: _of_batch_norm,
}
