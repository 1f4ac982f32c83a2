"""Users' arrays to one convention: channels first, and values from 0 to 1."""

from collections.abc import Sequence

import numpy as np

from art_cl.data.builtin import BYTE_SCALE, from_bytes
from art_cl.errors import InputError

UNIT_SCALE = "the values are used as they are, from 0 to 1"
_ROUNDING = 1e-6
_DARKEST_BYTES = 32  # whole numbers that all stay below this are grey levels or counts more likely than bytes


def channels_first(x: np.ndarray, channels: str | None, where: str) -> np.ndarray:
    """Unless `channels` says `first` or `last`, they are the shorter of the two outer axes."""
    if x.ndim != 4:
        return x[:, None] if x.ndim == 3 else x
    if channels is None and x.shape[1] == x.shape[3] > 1:
        raise InputError(f"The images of {where} have shape {x.shape[1:]}; say where the channels are with --channels.")
    return x.transpose(0, 3, 1, 2) if channels == "last" or (channels is None and x.shape[3] < x.shape[1]) else x


def to_unit_scale(
    train: Sequence[np.ndarray], test: Sequence[np.ndarray], input_range: Sequence[float] | None
) -> tuple[list[np.ndarray], str]:
    """All arrays, training ones first, as float32 from 0 to 1; and in words what that stands for."""
    arrays = [*train, *test]
    if input_range:
        low, high = input_range
        if min(x.min() for x in arrays) < low or max(x.max() for x in arrays) > high:
            raise InputError(f"The data hold values outside --input-range {low:g},{high:g}.")
        if (low, high) == (0, 255):
            return [from_bytes(x) for x in arrays], BYTE_SCALE
        return _stretched(arrays, low, high), f"0 to 1 stands for the values {low:g} to {high:g}"
    wide = [x for x in arrays if not _is_unit(x)]
    if not wide:
        return [np.ascontiguousarray(x, dtype=np.float32).clip(0, 1) for x in arrays], UNIT_SCALE
    least, most = min(float(x.min()) for x in wide), max(float(x.max()) for x in wide)
    are_images, declared = arrays[0].ndim == 4, all(x.dtype == np.uint8 for x in wide)
    if least >= 0 and most <= 255 and (declared or are_images) and all(map(_is_whole, wide)):
        if most < _DARKEST_BYTES:
            raise InputError(
                f"The values are whole numbers up to {most:g}, which may or may not be bytes; give --input-range."
            )
        scaled = [
            x.astype(np.float32).clip(0, 1) if x.dtype.kind in "fb" and _is_unit(x) else from_bytes(x) for x in arrays
        ]
        return scaled, BYTE_SCALE
    if are_images:
        raise InputError(f"The pixels run from {least:g} to {most:g}, neither 0 to 1 nor bytes; give --input-range.")
    low_each, high_each = np.min([x.min(axis=0) for x in train], axis=0), np.max([x.max(axis=0) for x in train], axis=0)
    return _stretched(arrays, low_each, high_each), "0 to 1 stands for each feature's own range over the training rows"


def _stretched(arrays: Sequence[np.ndarray], low: np.ndarray | float, high: np.ndarray | float) -> list[np.ndarray]:
    low = np.asarray(low, dtype=np.float64)
    span = np.where(high > low, high - low, 1.0)
    return [np.ascontiguousarray((x - low) / span, dtype=np.float32) for x in arrays]


def _is_unit(x: np.ndarray) -> bool:
    return bool(float(x.min()) >= -_ROUNDING and float(x.max()) <= 1 + _ROUNDING)


def _is_whole(x: np.ndarray) -> bool:
    return x.dtype.kind != "f" or bool((x == np.rint(x)).all())
