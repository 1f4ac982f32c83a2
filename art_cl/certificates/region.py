"""The sphere and slab in which outside rows must lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from art_cl.certificates.rows import Rows, as_labels, as_rows, squared_lengths
from art_cl.errors import InputError, check_number

MIN_CLASS_ROWS = 2
_SLACK = 1e-9  # widens the region itself, so that rounding cannot decide a tie on its edge


@dataclass(frozen=True, eq=False)
class Region:
    """For class c: within `radii[c]` of `centres[c]`, and within `slabs[c]` of it along `axes[c]`.

    An axis is the unit vector from the class's mean to the mean of all other rows, or zero if the two coincide.
    """

    centres: np.ndarray
    axes: np.ndarray
    radii: np.ndarray
    slabs: np.ndarray

    @classmethod
    def fit(cls, x: Rows, y: np.ndarray, percentile: float = 70) -> Self:
        """Each radius is the percentile over the class's clean rows."""
        check_number("percentile", percentile, most=100)
        x = as_rows(x)
        y = as_labels(y, x.shape[0])
        counts = np.bincount(y)
        if np.count_nonzero(counts) < 2:
            raise InputError("The rows hold one class only; a region needs at least two.")
        if counts.min() < MIN_CLASS_ROWS:
            raise InputError(
                f"Class {counts.argmin()} has {counts.min()} rows; a region needs {MIN_CLASS_ROWS} of each."
            )
        sums = np.array([x[y == label].sum(axis=0) for label in range(len(counts))])
        centres = sums / counts[:, None]
        towards_rest = (sums.sum(axis=0) - sums) / (len(y) - counts)[:, None] - centres
        lengths = np.linalg.norm(towards_rest, axis=1, keepdims=True)
        axes = np.divide(towards_rest, lengths, out=np.zeros_like(centres), where=lengths > _SLACK)
        distances = np.array(_distances(centres, axes, x, y))
        radii, slabs = np.array([np.percentile(distances[:, y == c], percentile, axis=1) for c in range(len(counts))]).T
        return cls(centres, axes, radii * (1 + _SLACK) + _SLACK, slabs * (1 + _SLACK) + _SLACK)

    @property
    def nb_classes(self) -> int:
        return len(self.centres)

    def contains(self, x: Rows, y: np.ndarray) -> np.ndarray:
        """Whether each row lies in the region of its label."""
        x = as_rows(x)
        if x.shape[1] != self.centres.shape[1]:
            raise InputError(f"The rows have {x.shape[1]} features, but the region has {self.centres.shape[1]}.")
        y = as_labels(y, x.shape[0], self.nb_classes)
        from_centre, along_axis = _distances(self.centres, self.axes, x, y)
        return (from_centre <= self.radii[y]) & (along_axis <= self.slabs[y])

    def worst_hinge(self, theta: np.ndarray, signs: np.ndarray) -> float:
        """The largest hinge loss of θ = (w, b) on any point of any class's region, in closed form."""
        w, b = theta[:-1], theta[-1]
        along = self.axes @ w
        across = np.linalg.norm(w - along[:, None] * self.axes, axis=1)
        reach = np.minimum(self.slabs, self.radii * np.abs(along) / (np.linalg.norm(w) or 1.0))
        gain = reach * np.abs(along) + np.sqrt(np.maximum(0.0, self.radii**2 - reach**2)) * across
        return float(max(0.0, (1 - signs * (self.centres @ w + b) + gain).max()))

    def nearest_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Project one offset from each class's centre, shape (classes, features), into that class's region."""
        along = np.einsum("ij,ij->i", offsets, self.axes)
        across = offsets - along[:, None] * self.axes
        into_sphere = self.radii / np.maximum(np.linalg.norm(offsets, axis=1), self.radii)
        along = np.clip(along * into_sphere, -self.slabs, self.slabs)
        room = np.sqrt(np.maximum(0.0, self.radii**2 - along**2))
        shrink = np.minimum(1.0, room / np.maximum(np.linalg.norm(across, axis=1), 1e-300))
        return along[:, None] * self.axes + shrink[:, None] * across


def _distances(centres: np.ndarray, axes: np.ndarray, x: Rows, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from_centre, along_axis = np.empty((2, len(y)))
    for label, (centre, axis) in enumerate(zip(centres, axes, strict=True)):
        own = y == label
        rows = x[own]
        along_axis[own] = np.abs(rows @ axis - centre @ axis)
        if sparse.issparse(rows):  # subtracting the centre would fill the matrix
            from_centre[own] = np.sqrt(np.maximum(0.0, squared_lengths(rows) - 2 * (rows @ centre) + centre @ centre))
        else:
            from_centre[own] = np.sqrt(squared_lengths(rows - centre))
    return from_centre, along_axis
