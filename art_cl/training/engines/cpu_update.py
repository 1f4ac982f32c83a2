"""Penalty, Adam and SI's path integral in one pass over the weights, compiled for this processor.

As separate tensor operations these cross memory four times, and take longer than the matrix products.
"""

from collections.abc import Callable
from functools import partial

import numba
import numpy as np
import torch
from torch import Tensor

# Moments of weights that get no gradient decay into subnormal numbers, on which processors crawl.
_NEGLIGIBLE = np.float32(1e-30)
_BLOCK = 2**14


def updater(*tensors: Tensor | None) -> Callable[[], None]:
    """One update of a stacked weight at each call. Takes the kernel's arguments."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba's first call widens the OpenMP pool that it shares with torch
        torch.set_num_threads(threads)
    *flat, settings, position = tensors
    assert settings is not None and position is not None
    return partial(penalised_adam_step, *map(_flat_array, flat), settings.numpy(), position.numpy())


def _flat_array(tensor: Tensor | None) -> np.ndarray | None:
    if tensor is None:
        return None
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).view(-1).numpy()


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return numba.njit(function, parallel=True, cache=True, error_model="numpy")
    except RuntimeError:  # no folder can hold the cache, as in many containers
        return numba.njit(function, parallel=True, error_model="numpy")


@_compiled
def penalised_adam_step(
    weight: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    path: np.ndarray | None,
    importance: np.ndarray | None,
    anchor: np.ndarray | None,
    gradient: np.ndarray,
    rounded: np.ndarray | None,
    settings: np.ndarray,
    position: np.ndarray,
) -> None:
    """Update flat float32 arrays in place, each member of the stack under `settings[position, member]`.

    With `rounded`, it and `gradient` hold bfloat16 bit patterns, and it receives the new weights.
    """
    members = settings.shape[1]
    size = len(weight) // members
    blocks = -(-size // _BLOCK)
    for job in numba.prange(members * blocks):
        member, start = np.int64(job) // blocks, np.int64(job) % blocks * _BLOCK
        strength, mean_rate, square_rate, step_size, square_scale, eps = settings[position[0], member]
        # Unsigned, or numba tests each index for being negative and cannot use vector instructions.
        first_index = np.uint64(member * size + start)
        for i in range(first_index, first_index + np.uint64(min(_BLOCK, size - start))):
            old = weight[i]
            if rounded is None:
                slope = np.float32(gradient[i])
            else:
                slope = np.uint32(np.uint32(gradient[i]) << 16).view(np.float32)
            if importance is not None:  # noqa: SIM102
                if anchor is not None:
                    slope += strength * importance[i] * (old - anchor[i])
            first = mean[i] + mean_rate * (slope - mean[i])
            second = square[i] + square_rate * (slope * slope - square[i])
            mean[i] = np.float32(0) if abs(first) < _NEGLIGIBLE else first
            square[i] = np.float32(0) if second < _NEGLIGIBLE else second
            new = old - step_size * first / (np.sqrt(second) * square_scale + eps)
            weight[i] = new
            if path is not None:
                path[i] += slope * (old - new)
            if rounded is not None:
                bits = np.float32(new).view(np.uint32)
                rounded[i] = np.uint32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16  # to nearest, ties to even
