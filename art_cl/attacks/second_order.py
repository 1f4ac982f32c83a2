"""Convolutions and fixed batch norms whose second derivative is taken for the samples alone.

torch also takes it for the weights, which no attack reads, and does so in its slowest convolution.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_FOR_ROWS = (True, False, False)


class InputGradientsOnly(TorchFunctionMode):
    """Of a graph built under this, take one gradient with `create_graph`, and then a second one for the samples."""

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        is_plain_convolution = function is torch.conv2d and len(args) == 7 and not isinstance(args[4], str)
        if is_plain_convolution and args[0].ndim == 4 and args[1].requires_grad:
            return _convolve(*args)
        if function is Tensor.view and args[0].ndim == 4 and not isinstance(args[1], torch.dtype):
            return args[0].reshape(*args[1:])  # the model does not expect the layout that `_convolve` leaves
        is_fixed_norm = function is functional.batch_norm and not kwargs["training"]
        if is_fixed_norm and kwargs["weight"] is not None and kwargs["weight"].requires_grad:
            return _Forward.apply(_norm(args[1], args[2], kwargs["eps"]), args[0], kwargs["weight"], kwargs["bias"])
        return function(*args, **kwargs or {})


class _Layer(NamedTuple):
    """Linear in the weights, and affine in the samples. `slope` is `forward` without its constant part."""

    forward: Callable[[Tensor, Tensor, Tensor | None], Tensor]
    slope: Callable[[Tensor, Tensor], Tensor]
    backward: Callable[[Tensor, Tensor, Tensor, Sequence[bool]], Sequence[Tensor]]


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, gap: Any, groups: int
) -> Tensor:
    def forward(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return torch.conv2d(x, weight, bias, stride, padding, gap, groups)

    def backward(delta: Tensor, x: Tensor, weight: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor]:
        shape = [[one] * 2 if isinstance(one, int) else one for one in (stride, padding, gap)]
        return torch.ops.aten.convolution_backward(
            delta, x, weight, [len(weight)], *shape, False, [0, 0], groups, wanted
        )

    dtype = torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
    if x.is_cpu:  # where oneDNN would otherwise reorder each input and output
        x, weight = (part.contiguous(memory_format=torch.channels_last) for part in (x, weight))
    parts = (None if part is None else part.to(dtype) for part in (x, weight, bias))
    return _Forward.apply(_Layer(forward, forward, backward), *parts)


def _norm(mean: Tensor, variance: Tensor, eps: float) -> _Layer:
    def backward(delta: Tensor, x: Tensor, weight: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor]:
        statistics = mean, variance, mean, torch.rsqrt(variance + eps)
        return torch.ops.aten.native_batch_norm_backward(delta, x, weight, *statistics, False, eps, wanted)

    return _Layer(
        lambda x, weight, bias: functional.batch_norm(x, mean, variance, weight, bias, eps=eps),
        lambda x, weight: functional.batch_norm(x, torch.zeros_like(mean), variance, weight, eps=eps),
        backward,
    )


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: _Layer, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.layer = layer
        context.save_for_backward(x, weight)
        return layer.forward(x, weight, bias)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, *_Backward.apply(context.layer, context.needs_input_grad[1:], delta, *context.saved_tensors)
        return None, context.layer.backward(delta, *context.saved_tensors, _FOR_ROWS)[0], None, None


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: _Layer, wanted: Sequence[bool], delta: Tensor, x: Tensor, weight: Tensor) -> Any:
        context.layer = layer
        context.save_for_backward(delta, x, weight)
        context.set_materialize_grads(False)
        return tuple(layer.backward(delta, x, weight, wanted))

    @staticmethod
    def backward(context: Any, along_x: Tensor | None, along_weight: Tensor, along_bias: Tensor | None) -> Any:
        layer, (delta, x, weight) = context.layer, context.saved_tensors
        of_delta = layer.forward(x, along_weight, along_bias)
        if along_x is not None:
            of_delta += layer.slope(along_x, weight)
        return None, None, of_delta, layer.backward(delta, x, along_weight, _FOR_ROWS)[0], None
