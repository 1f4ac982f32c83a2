"""Means over seeds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from art_cl.runs.results import Estimate


def estimate(values: ArrayLike) -> Estimate:
    sample = np.asarray(values, dtype=float)
    half = float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(sample)) if len(sample) > 1 else None
    return {"mean": float(sample.mean()), "ci95": half}
