"""Independent random streams, each named by a seed and a purpose."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


def derive_seed(*key: int | str) -> int:
    digest = hashlib.sha256("/".join(map(str, key)).encode()).digest()
    return int.from_bytes(digest[:4], "little")


@contextmanager
def random_state_kept(device: torch.device | None = None) -> Iterator[None]:
    """Put the global generators back afterwards: the host's, and that of `device` or else of any CUDA device in use."""
    in_use = [torch.device("cuda", i) for i in range(torch.cuda.device_count())] if torch.cuda.is_initialized() else []
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        for one in in_use if device is None else [device] * (device.type != "cpu"):
            backend = torch.get_device_module(one)
            restore.callback(backend.set_rng_state, backend.get_rng_state(one), one)
        yield


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators, which dropout and ART's defences draw from, and put them back afterwards."""
    with random_state_kept(device):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if device is not None and device.type != "cpu":
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
