"""Forward passes of a frozen network, which need no gradient."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from art_cl.torch_internals import ONEDNN_PAYS, onednn_linear

_MOST_TOKENS = 1024


@contextmanager
def fast_inference(device: torch.device) -> Iterator[None]:
    is_plain_cpu = device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    with torch.no_grad(), _ProductsByOneDNN() if ONEDNN_PAYS and is_plain_cpu else nullcontext():
        yield


class _ProductsByOneDNN(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function is functional.linear and len(args) == 3 and args[0].dtype == args[1].dtype == torch.float32:
            return onednn_linear(*args)
        if function is functional.scaled_dot_product_attention and _is_plain_attention(args, kwargs or {}):
            query, key, value = args  # in bfloat16, two products take half the time of torch's fused kernel
            return (query * ((kwargs or {}).get("scale") or query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value
        return function(*args, **kwargs or {})


def _is_plain_attention(args: Sequence[Any], options: dict[str, Any]) -> bool:
    others = (value for name, value in options.items() if name != "scale")
    is_short = len(args) == 3 and args[0].dtype == torch.bfloat16 and args[1].shape[-2] <= _MOST_TOKENS
    return is_short and all(not isinstance(value, torch.Tensor) and not value for value in others)
