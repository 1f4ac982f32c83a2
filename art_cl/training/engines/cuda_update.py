"""The update of `cpu_update` as one kernel for a CUDA device. No compiler reads both dialects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import triton
import triton.language as tl

_BLOCK = 1024


def updater(*tensors: Any) -> Callable[[], object]:
    members, size = tensors[0].flatten(1).shape
    return partial(_penalised_adam_step[triton.cdiv(size, _BLOCK), members], *tensors, size, _BLOCK)


@triton.jit
def _penalised_adam_step(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    weight, mean, square, path, importance, anchor, gradient, rounded, settings, position, size, block: tl.constexpr
):
    member, place = tl.program_id(1), tl.program_id(0) * block + tl.arange(0, block)
    i, inside = member * size + place, place < size
    own = settings + 6 * (tl.load(position) * tl.num_programs(1) + member)
    strength, mean_rate, square_rate = tl.load(own), tl.load(own + 1), tl.load(own + 2)
    step_size, square_scale, eps = tl.load(own + 3), tl.load(own + 4), tl.load(own + 5)
    old, slope = tl.load(weight + i, inside), tl.load(gradient + i, inside).to(tl.float32)
    if importance is not None:
        slope += strength * tl.load(importance + i, inside) * (old - tl.load(anchor + i, inside))
    first, second = tl.load(mean + i, inside), tl.load(square + i, inside)
    first += mean_rate * (slope - first)
    second += square_rate * (slope * slope - second)
    new = old - step_size * first / (tl.sqrt(second) * square_scale + eps)
    tl.store(mean + i, first, inside)
    tl.store(square + i, second, inside)
    tl.store(weight + i, new, inside)
    if path is not None:
        tl.store(path + i, tl.load(path + i, inside) + slope * (old - new), inside)
    if rounded is not None:
        tl.store(rounded + i, new.to(tl.bfloat16), inside)
