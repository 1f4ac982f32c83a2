"""A step that is taken many times, as a CUDA graph: one launch in place of dozens or hundreds."""

import random
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

LEAST_STEPS = 6  # fewer do not repay the capture

# Each graph takes over the memory of the one before, which must live until then.
_latest: dict[torch.device, torch.cuda.CUDAGraph] = {}


def repeat(step: Callable[[], object], times: int, device: torch.device, holders: Iterable[object] = ()) -> str | None:
    """Call `step` so many times. Returns what kept it out of a graph on a CUDA device, if anything did.

    A graph repeats kernels and no Python, so `step` must keep all its state in tensors that outlive it. `holders` are
    the objects in which it might keep other state.
    """
    if device.type != "cuda" or times < LEAST_STEPS:
        for _ in range(times):
            step()
        return None
    with torch.cuda.device(device):
        stream, graph = _capturing_stream(device), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()  # libraries and optimisers set themselves up
            hindrance = _hindrance(step, list(holders))
            if hindrance is None:
                _capture(graph, step, device)
        torch.cuda.current_stream().wait_stream(stream)
        for _ in range(times - 2):
            step() if hindrance else graph.replay()
    return hindrance


@cache
def _capturing_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _capture(graph: torch.cuda.CUDAGraph, step: Callable[[], object], device: torch.device) -> None:
    """`torch.cuda.graph` would first empty every cache, which takes longer than an epoch."""
    graph.capture_begin(_latest[device].pool() if device in _latest else None, capture_error_mode="thread_local")
    try:
        step()
    finally:
        graph.capture_end()
    _latest[device] = graph


def _hindrance(step: Callable[[], object], holders: list[object]) -> str | None:
    """Take one step, and see whether a graph could repeat it."""
    before, mode = host_state(holders), torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    if any("called a synchronizing" in str(warning.message) for warning in caught):
        return "a step that never waits for the device"
    return None if host_state(holders) == before else "a step that counts and draws nothing in Python"


def host_state(holders: Iterable[object]) -> list[Any]:
    """What a step could change that a graph would not: the host's generators, and these objects' attributes."""
    numpy: Any = np.random.get_state()
    generators = random.getstate(), numpy[1].tobytes(), numpy[2], torch.get_rng_state().numpy().tobytes()
    return [generators, *(_outline(getattr(holder, "__dict__", {})) for holder in holders)]


def _outline(value: Any) -> Any:
    if isinstance(value, dict):
        return [(key, _outline(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if isinstance(value, Tensor) and value.is_cpu:
        return value.detach().double().sum().item()
    return value if isinstance(value, int | float | str) else id(value)
