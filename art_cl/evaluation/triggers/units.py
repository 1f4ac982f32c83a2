"""A user's array of images, to the form in which it is searched, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from art_cl.data.scale import channels_first
from art_cl.data.untouched import unchanged

Convert = Callable[[Any], Any]


def conversions(x: np.ndarray, channels: str | None) -> tuple[Convert, Convert]:
    """To values from 0 to 1 with the channels first, and back to samples like `x`. A table stays as it is."""
    if x.ndim < 3 and x.dtype != np.uint8:
        return unchanged, unchanged
    low = min(0, float(x.min()))
    span = max(1, float(x.max())) - low
    are_channels_last = x.ndim == 4 and channels_first(x[:1], channels, "the data").shape[1:] != x.shape[1:]

    def to_search(own: np.ndarray) -> np.ndarray:
        return channels_first((own.astype(np.float32) - low) / span, channels, "the data")

    def to_model(unit: np.ndarray) -> np.ndarray:
        own = (unit.transpose(0, 2, 3, 1) if are_channels_last else unit).reshape(-1, *x.shape[1:]) * span + low
        return (own if x.dtype.kind == "f" else np.rint(own)).astype(x.dtype, order="C")

    return to_search, to_model
