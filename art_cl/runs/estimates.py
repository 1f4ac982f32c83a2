"""Means over seeds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from art_cl.runs.results import Estimate

_ROUNDING = 1e-12


def estimate(values: ArrayLike) -> Estimate:
    """There is no interval where nothing varied: such seeds repeat one run, and say nothing about others."""
    sample = np.asarray(values, dtype=float)
    half = float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(sample)) if np.ptp(sample) > _ROUNDING else None
    return {"mean": float(sample.mean()), "ci95": half}
