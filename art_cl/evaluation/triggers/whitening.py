"""Coordinates in which clean images look like white noise, so that what some of them share stands out.

The covariance comes from trusted images and from the batch's *other* classes. What the whole batch has, such as a tint,
then counts as clean, and a trigger, which only one class has, does not.
"""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy import fft, linalg

_MOST_FOR_A_MATRIX = 1024  # values of one image
_FLOOR = 0.01**2  # the least variance, on the scale of 0 to 1
_COLOURS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]], np.float32) / np.sqrt([[3], [2], [6]], dtype=np.float32)


class Whitening(Protocol):
    """It works on what `coordinates` gives."""

    def whitened(self, z: np.ndarray) -> np.ndarray: ...

    def pull(self, direction: np.ndarray) -> np.ndarray:
        """The vector whose product with `z` is that of `direction` with `whitened(z)`."""

    def denoised(self, mean: np.ndarray, count: int, strength: float) -> np.ndarray:
        """Wiener's estimate of a pattern of that variance, from the mean of `count` images that carry it."""


def coordinates(x: np.ndarray) -> np.ndarray:
    """Flat pixels of small images; for others the cosine transform, in which the covariance is nearly diagonal."""
    if _stays_flat(x.shape[1:]):
        return x.reshape(len(x), -1)
    colours = (_COLOURS @ x.reshape(len(x), 3, -1)).reshape(x.shape) if x.shape[1] == 3 else x
    return fft.dctn(colours, axes=(2, 3), norm="ortho").reshape(len(x), -1)


def as_image(z: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `coordinates`, for one image."""
    if _stays_flat(shape):
        return z.reshape(shape)
    colours = fft.idctn(z.reshape(shape), axes=(1, 2), norm="ortho")
    return np.tensordot(_COLOURS.T, colours, 1) if shape[0] == 3 else colours


def _stays_flat(shape: tuple[int, ...]) -> bool:
    return len(shape) < 3 or math.prod(shape) <= _MOST_FOR_A_MATRIX


def without_each_class(z: np.ndarray, members: list[np.ndarray]) -> Iterator[Whitening]:
    """One for each set of indices, from all other samples of `z`, which is centred."""
    is_full = z.shape[1] <= _MOST_FOR_A_MATRIX

    def moments(part: np.ndarray) -> np.ndarray:
        return part.T @ part if is_full else np.einsum("ij,ij->j", part, part)

    total = moments(z)
    for own in members:
        covariance = (total - moments(z[own])) / (len(z) - len(own))
        yield _Full(covariance, len(z) - len(own)) if is_full else _Diagonal(covariance)


class _Diagonal:
    def __init__(self, variance: np.ndarray) -> None:
        self._variance = variance + np.float32(_FLOOR / 4)

    def whitened(self, z: np.ndarray) -> np.ndarray:
        return z / np.sqrt(self._variance)

    pull = whitened

    def denoised(self, mean: np.ndarray, count: int, strength: float) -> np.ndarray:
        excess = mean**2 - self._variance / count
        # A random pattern has many values of one size, and stripes have a few large ones.
        prior = np.maximum(max(strength, 2 * np.median(excess)), excess - 8 * self._variance / count)
        return mean * prior / (prior + self._variance / count)


class _Full:
    def __init__(self, covariance: np.ndarray, count: int) -> None:
        shrinkage = 0.1 * len(covariance) / count * covariance.diagonal()  # few samples understate some directions
        self._covariance = covariance + np.diag(shrinkage + np.float32(_FLOOR * 4))
        self._factor = linalg.cholesky(self._covariance, lower=True, check_finite=False)

    def whitened(self, z: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(self._factor, z.T, lower=True, check_finite=False).T

    def pull(self, direction: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(self._factor, direction, lower=True, trans="T", check_finite=False)

    def denoised(self, mean: np.ndarray, count: int, strength: float) -> np.ndarray:
        noisy = self._covariance / count + strength * np.eye(len(mean), dtype=np.float32)
        return strength * linalg.cho_solve(linalg.cho_factor(noisy, check_finite=False), mean)
