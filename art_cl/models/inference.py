"""Forward passes of a frozen network, which need no gradient."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from art_cl.torch_internals import ONEDNN_PAYS, onednn_linear


@contextmanager
def fast_inference(device: torch.device) -> Iterator[None]:
    is_plain_cpu = device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    with torch.no_grad(), _LinearByOneDNN() if ONEDNN_PAYS and is_plain_cpu else nullcontext():
        yield


class _LinearByOneDNN(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function is functional.linear and len(args) == 3 and args[0].dtype == args[1].dtype == torch.float32:
            return onednn_linear(*args)
        return function(*args, **kwargs or {})
