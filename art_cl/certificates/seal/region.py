"""The region of a seal: the samples that look like its task's, for the class that its frozen copy gives them."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.stats import binom

from art_cl.certificates.seal.gaussians import LEAST_ROWS, Clusters, Overall, rank_for

MARGIN = 1e-4
"""A sample is surely on its side of the border if it could move this far, on the unit sphere, and stay there."""

CONTRAST = 0.4  # the weight of the overall distance, which forgives samples that are odd for every class
_CONFIDENCE = 0.99
_SCARCE = 4000
_STRANGERS = 0.01
FLOOR = 10 * MARGIN

Distances = tuple[np.ndarray, np.ndarray]
"""For each sample, that to its class and that to the whole task."""


@dataclass(frozen=True, eq=False)
class SealRegion:
    """Holds, with 99% confidence, at least the share `cover` of samples like the held-out ones.

    Samples have unit length.

    A class with too few samples for Gaussians of its own goes by the task's.
    """

    overall: Overall
    classes: dict[int, Clusters]
    held_out: Distances
    cover: float
    ceiling: float = math.inf  # on the score, whatever the cover

    @classmethod
    def fit(cls, z: np.ndarray, y: np.ndarray, answers: np.ndarray, cover: float, wary: bool = False) -> Self:
        """The first rows are held out: as many as there are `answers`, which the copy gave them.

        A `wary` region stays small enough to keep out samples of classes that it does not know.
        """
        count = len(answers)
        overall, sizes = Overall.fit(z[count:]), np.bincount(y[count:])
        coordinates, squares = overall.project(z)

        def clusters(label: int, first_row: int) -> Clusters:
            own = first_row + np.flatnonzero(y[first_row:] == label)
            return Clusters.fit(coordinates[own], squares[own], z.shape[1], rank_for(sizes[label], z.shape[1]))

        labels = np.flatnonzero(sizes >= LEAST_ROWS).tolist()
        region = cls(overall, {label: clusters(label, count) for label in labels}, (np.empty(0), np.empty(0)), cover)
        region = replace(region, held_out=region.distances(z[:count], answers))
        if wary:
            region = replace(region, ceiling=region._stranger_score(z[:count], y[:count]))
        if len(z) < _SCARCE:  # the held-out samples are then worth having too; better Gaussians hold a little more
            region = replace(region, classes={label: clusters(label, 0) for label in labels})
        return region

    def distances(self, z: np.ndarray, answers: np.ndarray) -> Distances:
        coordinates, squares = self.overall.project(z)
        overall = self.overall.distance(coordinates, squares)
        own = overall.copy()
        for label in self.classes.keys() & set(np.unique(answers).tolist()):
            rows = np.flatnonzero(answers == label)
            own[rows] = self.classes[label].distance(coordinates[rows], squares[rows])
        return own, overall

    def with_cover(self, cover: float) -> Self:
        return replace(self, cover=cover, ceiling=math.inf)

    def may_hold(self, z: np.ndarray) -> np.ndarray:
        """False for samples that are surely outside whatever the copy answers, so that it need not be asked."""
        return self.overall.least_distance(z) - MARGIN <= self.limits[1]

    def holds(self, distances: Distances, margin: float = 0.0) -> np.ndarray:
        """With a positive margin, surely; with a negative one, possibly."""
        most_score, most_overall = self.limits
        return (_scores(distances, margin) <= most_score) & (distances[1] + margin <= most_overall)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Wide enough that the held-out samples at the border are surely inside, even if all samples coincide."""
        scores = _scores(self.held_out, 2 * MARGIN)
        rank = min(len(scores), 1 + int(binom.ppf(_CONFIDENCE, len(scores), self.cover)))
        most_score = max(scores.min(), min(np.sort(scores)[rank - 1], self.ceiling))
        return most_score, self.held_out[1][scores <= most_score].max() + 2 * MARGIN

    def _stranger_score(self, z: np.ndarray, y: np.ndarray) -> float:
        """The score that few samples of a new class would beat.

        A sample judged by the other classes stands in for one.
        """
        if len(self.classes) < 2:
            return math.inf
        projected = self.overall.project(z)
        others = [np.where(y == label, np.inf, own.distance(*projected)) for label, own in self.classes.items()]
        nearest = np.min(others, axis=0)
        overall = np.maximum(nearest, self.overall.distance(*projected))  # that Gaussian knows the sample's class
        return float(np.quantile(_scores((nearest, overall), 0.0), _STRANGERS))

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        classes = {label: Clusters(**clusters) for label, clusters in state["classes"].items()}
        return cls(Overall(**state["overall"]), classes, state["held_out"], state["cover"], state["ceiling"])


def _scores(distances: Distances, margin: float) -> np.ndarray:
    own, overall = distances
    return np.log(own + FLOOR + margin) - CONTRAST * np.log(overall + FLOOR - margin)
