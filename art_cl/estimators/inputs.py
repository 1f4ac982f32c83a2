"""Checks of samples and labels against a classifier."""

import numpy as np
from art.estimators.classification import PyTorchClassifier

from art_cl.data.lazy import as_array
from art_cl.errors import InputError


def check_samples(classifier: PyTorchClassifier, x: np.ndarray, name: str = "x") -> np.ndarray:
    x = as_array(x)
    if x.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold numbers, not {x.dtype}.")
    if x.ndim == 0 or len(x) == 0:
        raise InputError(f"{name} has no samples.")
    if x.shape[1:] != tuple(classifier.input_shape):
        raise InputError(
            f"The samples of {name} have shape {x.shape[1:]}, but the classifier takes {classifier.input_shape}."
        )
    least, most = x.min(axis=0), x.max(axis=0)
    if not (np.isfinite(least).all() and np.isfinite(most).all()):
        raise InputError(f"{name} holds NaN or infinite values.")
    if classifier.clip_values is not None:
        low, high = classifier.clip_values
        rounding = 1e-6 * (high - low)
        if (least < low - rounding).any() or (most > high + rounding).any():
            raise InputError(
                f"{name} runs from {least.min():g} to {most.max():g}, outside clip_values "
                f"({np.min(low):g}, {np.max(high):g})."
            )
    return x


def check_labels(classifier: PyTorchClassifier, y: np.ndarray | None, nb_samples: int, name: str = "y") -> np.ndarray:
    """The labels as class indices, shape (n,), or where they are soft as probabilities, shape (n, classes)."""
    if y is None:
        raise InputError(f"The labels {name} are required.")
    y, nb_classes = np.asarray(y), classifier.nb_classes
    if y.dtype.kind not in "fiub":
        raise InputError(f"The labels {name} must be numbers, not {y.dtype}.")
    if y.shape not in ((nb_samples,), (nb_samples, 1), (nb_samples, nb_classes)):
        raise InputError(
            f"The labels {name} have shape {y.shape}, but {nb_samples} samples of {nb_classes} classes "
            f"need ({nb_samples},) or ({nb_samples}, {nb_classes})."
        )
    if y.size == nb_samples:
        if not np.isin(y, np.arange(nb_classes)).all():
            raise InputError(f"The labels {name} must be whole numbers from 0 to {nb_classes - 1}.")
        return y.reshape(-1).astype(np.int64)
    if not ((y >= 0).all() and np.allclose(y.sum(axis=1), 1, atol=1e-3)):
        raise InputError(f"Each row of the labels {name} must be one-hot, or probabilities that sum to 1.")
    return y.argmax(axis=1) if (y.max(axis=1) == 1).all() else y.astype(np.float32)
