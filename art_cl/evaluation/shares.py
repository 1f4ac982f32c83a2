"""Shares of samples."""

import numpy as np


def share_interval(flags: np.ndarray) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval."""
    from scipy.stats import binomtest  # which takes a second to import

    low, high = binomtest(int(flags.sum()), len(flags)).proportion_ci()
    return float(low), float(high)


def by_class(flags: np.ndarray, y: np.ndarray, nb_classes: int) -> list[float | None]:
    """The share of each class's samples that are flagged; None for a class without samples."""
    flagged, rows = np.bincount(y, flags, nb_classes), np.bincount(y, minlength=nb_classes)
    return [float(some / all_) if all_ else None for some, all_ in zip(flagged, rows, strict=True)]
