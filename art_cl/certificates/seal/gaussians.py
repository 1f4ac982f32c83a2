"""Low-rank Gaussians on float32 samples of unit length: one for a whole task, and a few for each of its classes.

A *distance* here is Mahalanobis's, times the Gaussian's residual deviation. It never exceeds the Euclidean one, so
moving a sample by η changes none by more than η. Axes are kept in half precision.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

LEAST_ROWS = 8  # of a cluster, whose mean must not give away a sample
_COORDINATES, _RANK = 160, 40
_OVERALL_RANK = 15  # every sample meets every seal's overall Gaussian, so that one is cheap
_MOST_CLUSTERS, _ROWS_A_CLUSTER = 5, 200
_ROOM = 0.995  # keeps rounded axes shorter than 1, and a distance clear of float32's cancellation
_ROUNDING = 2**-23


@dataclass(frozen=True, eq=False)
class Overall:
    """A task's principal directions. The first `len(shrinks)` are the axes of its one Gaussian."""

    mean: np.ndarray
    basis: np.ndarray
    shrinks: np.ndarray

    @classmethod
    def fit(cls, z: np.ndarray) -> Self:
        mean = z.mean(axis=0, dtype=float).astype(np.float32)
        centred = z - mean
        count = min(_COORDINATES, len(z) // 2, z.shape[1])
        _, lengths, basis = randomized_svd(centred, count, n_iter=2, random_state=0)
        spreads = lengths[: min(_OVERALL_RANK, rank_for(*z.shape))].astype(float) ** 2
        shrinks = _shrinks(spreads, np.square(centred).sum(dtype=float), z.shape[1])
        return cls(mean, (_ROOM * basis).astype(np.float16), shrinks)

    def project(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's coordinates about the mean, and its whole squared distance from it."""
        centred = z - self.mean
        return (centred @ self.basis.T.astype(np.float32)).astype(float), _squares(centred).astype(float)

    def distance(self, coordinates: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return _root(squares - _squares(coordinates[:, : len(self.shrinks)] * self.shrinks))

    def least_distance(self, z: np.ndarray) -> np.ndarray:
        """A bound just below `distance`, for a fraction of the work."""
        matrix = np.vstack([self.mean, self.basis[: len(self.shrinks)]])
        products, of_mean = z @ matrix.T, matrix @ self.mean
        squares = 1 - 2 * products[:, 0] + of_mean[0] - 4 * z.shape[1] * _ROUNDING
        return self.distance(products[:, 1:] - of_mean[1:], squares)


@dataclass(frozen=True, eq=False)
class Clusters:
    """One class's Gaussians, in the coordinates of `Overall`. `axes` has the shape (clusters, rank, coordinates)."""

    centres: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, coordinates: np.ndarray, squares: np.ndarray, width: int, rank: int) -> Self:
        """`width` is that of the samples before they were projected."""
        groups, beyond = _grouped(coordinates), squares - _squares(coordinates)
        centres = np.array([coordinates[group].mean(axis=0) for group in groups])
        axes = np.zeros((len(groups), rank, coordinates.shape[1]), dtype=np.float16)
        for group, centre, own in zip(groups, centres, axes, strict=True):
            centred = coordinates[group] - centre
            spreads, directions = np.linalg.eigh(centred.T @ centred)
            leading = spreads[::-1][: min(rank, rank_for(len(group), width))]
            shrinks = _shrinks(leading, spreads.sum() + beyond[group].sum(), width)
            own[: len(shrinks)] = shrinks[:, None] * directions.T[::-1][: len(shrinks)]
        return cls(centres, axes)

    def distance(self, coordinates: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """To the nearest."""
        nearest = np.full(len(squares), np.inf)
        for centre, axes in zip(self.centres, self.axes.astype(float), strict=True):
            euclidean = squares - 2 * (coordinates @ centre) + centre @ centre
            np.minimum(nearest, euclidean - _squares(coordinates @ axes.T - axes @ centre), out=nearest)
        return _root(nearest)


def rank_for(nb_samples: int, width: int) -> int:
    return min(_RANK, nb_samples // 3, width // 4)


def _shrinks(leading: np.ndarray, total: float, width: int) -> np.ndarray:
    """For the leading axes, √(1 − residual variance / variance): how much of a move along each is forgiven."""
    residual = (total - leading.sum()) / (width - len(leading))
    return _ROOM * np.sqrt(np.clip(1 - residual / np.maximum(leading, 1e-30), 0, 1))


def _grouped(coordinates: np.ndarray) -> list[np.ndarray]:
    count = min(_MOST_CLUSTERS, len(coordinates) // _ROWS_A_CLUSTER)
    if count < 2:
        return [np.arange(len(coordinates))]
    with warnings.catch_warnings(action="ignore"):  # it warns if samples coincide
        cluster = KMeans(count, n_init=1, max_iter=10, random_state=0).fit_predict(coordinates)
    return [np.flatnonzero(cluster == one) for one in np.flatnonzero(np.bincount(cluster) >= LEAST_ROWS)]


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _root(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(squares, 0))
