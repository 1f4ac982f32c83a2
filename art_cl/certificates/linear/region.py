"""The sphere and slab in which outside samples must lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from art_cl.certificates.linear.matrices import Matrix, as_labels, as_matrix, squared_lengths
from art_cl.errors import InputError, check_number

MIN_CLASS_ROWS = 2
_SLACK = 1e-9  # widens the region itself, so that rounding cannot decide a tie on its edge


@dataclass(frozen=True, eq=False)
class Region:
    """A sphere and a slab around each class. Make one with `fit`.

    :param centres: each class's mean, shape (classes, features).
    :param axes: unit vectors from there to the mean of all other samples; zero where the two coincide.
    :param radii: the greatest distance from the centre, shape (classes,).
    :param slabs: the greatest distance from it along the axis, shape (classes,).
    """

    centres: np.ndarray
    axes: np.ndarray
    radii: np.ndarray
    slabs: np.ndarray

    @classmethod
    def fit(cls, x: Matrix, y: np.ndarray, percentile: float = 70) -> Self:
        """Fit on clean samples.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :param percentile: the share of each class, in percent, that its sphere and its slab hold.
        :return: the region.
        """
        check_number("percentile", percentile, most=100)
        x = as_matrix(x)
        y = as_labels(y, x.shape[0])
        counts = np.bincount(y)
        if np.count_nonzero(counts) < 2:
            raise InputError("The samples hold one class only; a region needs at least two.")
        if counts.min() < MIN_CLASS_ROWS:
            raise InputError(
                f"Class {counts.argmin()} has {counts.min()} samples; a region needs {MIN_CLASS_ROWS} of each."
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

    def contains(self, x: Matrix, y: np.ndarray) -> np.ndarray:
        """Whether each sample lies in the region of its label.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :return: one flag a sample.
        """
        x = as_matrix(x)
        if x.shape[1] != self.centres.shape[1]:
            raise InputError(f"The samples have {x.shape[1]} features, but the region has {self.centres.shape[1]}.")
        y = as_labels(y, x.shape[0], self.nb_classes)
        from_centre, along_axis = _distances(self.centres, self.axes, x, y)
        return (from_centre <= self.radii[y]) & (along_axis <= self.slabs[y])

    def worst_hinge(self, theta: np.ndarray, signs: np.ndarray) -> float:
        """Find the worst point of any class's region, in closed form.

        :param theta: a head, (w, b).
        :param signs: +1 or −1 for each class, under that head.
        :return: the hinge loss there.
        """
        w, b = theta[:-1], theta[-1]
        along = self.axes @ w
        across = np.linalg.norm(w - along[:, None] * self.axes, axis=1)
        reach = np.minimum(self.slabs, self.radii * np.abs(along) / (np.linalg.norm(w) or 1.0))
        gain = reach * np.abs(along) + np.sqrt(np.maximum(0.0, self.radii**2 - reach**2)) * across
        return float(max(0.0, (1 - signs * (self.centres @ w + b) + gain).max()))

    def nearest_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Project a point into each class's region.

        :param offsets: from each class's centre, shape (classes, features).
        :return: the projected offsets, of that shape.
        """
        along = np.einsum("ij,ij->i", offsets, self.axes)
        across = offsets - along[:, None] * self.axes
        into_sphere = self.radii / np.maximum(np.linalg.norm(offsets, axis=1), self.radii)
        along = np.clip(along * into_sphere, -self.slabs, self.slabs)
        room = np.sqrt(np.maximum(0.0, self.radii**2 - along**2))
        shrink = np.minimum(1.0, room / np.maximum(np.linalg.norm(across, axis=1), 1e-300))
        return along[:, None] * self.axes + shrink[:, None] * across


def _distances(centres: np.ndarray, axes: np.ndarray, x: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
