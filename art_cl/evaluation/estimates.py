"""Means over seeds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from typing_extensions import TypedDict

_ROUNDING = 1e-12


class Estimate(TypedDict):
    """The mean over seeds, and the half-width of its 95% t interval; None for one seed, or if all seeds agree."""

    mean: float
    ci95: float | None


def estimate(values: ArrayLike) -> Estimate:
    """There is no interval where nothing varied: such seeds repeat one run, and say nothing about others."""
    sample = np.asarray(values, dtype=float)
    if np.ptp(sample) <= _ROUNDING:
        return {"mean": float(sample.mean()), "ci95": None}
    half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / len(sample) ** 0.5
    return {"mean": float(sample.mean()), "ci95": float(half)}
