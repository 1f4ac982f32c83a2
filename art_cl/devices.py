"""What this machine can compute on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from art_cl.errors import InputError, RunError
from art_cl.torch_internals import cpu_has_bfloat16

_MOST_STACKED = 32


def find_device(name: str | torch.device) -> torch.device:
    """The device called `auto`, `cpu`, `cuda`, `cuda:N` or `mps`, if the machine has it."""
    name = str(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    if name in ("mps", "mps:0"):
        if not torch.backends.mps.is_available():
            raise InputError("The device mps is not available on this machine.")
        return torch.device("mps")
    cuda = re.fullmatch(r"cuda(?::(\d+))?", name)
    if not cuda:
        raise InputError(f"Unknown device {name!r}; the known ones are auto, cpu, cuda, cuda:N and mps.")
    present = torch.cuda.device_count()
    if int(cuda[1] or 0) >= present:
        raise InputError(f"The device {name} is not available: this machine has {present} CUDA devices.")
    return torch.device("cuda", int(cuda[1] or torch.cuda.current_device()))


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products run in hardware. Emulated, they are many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and cpu_has_bfloat16()


def stack_size(device: torch.device, weights: int, task_values: int) -> int:
    """How many runs to train at once: as many as a processor's cache holds, or as keep a GPU busy and fit in it."""
    if device.type == "cpu":
        return max(1, min(_MOST_STACKED, 2**19 // weights, 2**26 // task_values))
    room = torch.cuda.get_device_properties(device).total_memory // 256  # leaves room for several processes
    return max(1, min(_MOST_STACKED, 2**25 // weights, room // task_values))


@contextmanager
def memory_guard(advice: str) -> Iterator[None]:
    """Turn running out of memory, on a device or on the host, into one sentence."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise RunError(
                f"The run does not fit in the GPU's memory; {advice}, or choose another --device."
            ) from error
        if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
            raise RunError(f"The run does not fit in memory; {advice}.") from error
        raise


@contextmanager
def repeatable() -> Iterator[None]:
    """What every job of a run works under."""
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
    with cudnn, memory_guard("use smaller images (--image-size), fewer samples or --jobs, or a lower --batch-size"):
        yield
