"""The sphere-and-slab filter on its own."""

from typing import Any, ClassVar

import numpy as np
from art.defences.detector.poison import PoisonFilteringDefence

from art_cl.certificates import Region
from art_cl.certificates.linear.matrices import Matrix, as_labels, as_matrix
from art_cl.defences.filters.evaluation import confusion_by_class
from art_cl.errors import InputError, check_number


class SphereSlabFilter(PoisonFilteringDefence):
    """Flags the samples of `x_train` that lie outside the region of their label, in input space.

    :param classifier: unused, and may be None; ART's detectors all take one.
    :param x_train: the suspects.
    :param y_train: their labels.
    :param x_val: trusted samples, with labels `y_val`, on which the region is fitted. Without them it is fitted on the
        suspects, which lets poison move it.
    :param y_val: the trusted samples' labels.
    :param percentile: the share of trusted samples, in percent, that each sphere and each slab holds.

    >>> x, y = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]), np.array([0, 0, 0, 1, 1, 1])
    >>> SphereSlabFilter(None, np.array([[0.1], [5.1]]), np.array([0, 0]), x_val=x, y_val=y).detect_poison()[1]
    [1, 0]
    """

    defence_params: ClassVar[list[str]] = ["classifier", "x_train", "y_train", "x_val", "y_val", "percentile"]

    def __init__(
        self,
        classifier: Any,
        x_train: Matrix,
        y_train: np.ndarray,
        x_val: Matrix | None = None,
        y_val: np.ndarray | None = None,
        percentile: float = 70,
    ) -> None:
        super().__init__(classifier, x_train, y_train)
        self.x_val = x_val
        self.y_val = y_val
        self.percentile = percentile
        self._check_params()

    def _check_params(self) -> None:
        check_number("percentile", self.percentile, most=100)
        if (self.x_val is None) != (self.y_val is None):
            raise InputError("x_val and y_val must be given together.")

    def detect_poison(self, **kwargs: Any) -> tuple[dict[str, Any], list[int]]:
        """Returns the radii and counts, and for each suspect 1 if it is accepted, else 0."""
        self.set_params(**kwargs)
        x, y = (self.x_train, self.y_train) if self.y_val is None else (self.x_val, self.y_val)
        region = Region.fit(x, y, self.percentile)
        inside = region.contains(self.x_train, self.y_train)
        report = {"radii": region.radii.tolist(), "slabs": region.slabs.tolist(), "rejected": int((~inside).sum())}
        return report, inside.astype(int).tolist()

    def evaluate_defence(self, is_clean: np.ndarray, **kwargs: Any) -> str:
        """ART's confusion matrix for each class, as JSON."""
        y = as_labels(self.y_train, as_matrix(self.x_train).shape[0])
        return confusion_by_class(self.detect_poison(**kwargs)[1], is_clean, y)
