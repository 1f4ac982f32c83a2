"""What the search tries, and the test of rarity that texts and tables share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

LEAST_CARRIERS = 5
_LEAST_RATIO = 16  # which chance reaches for about one count in a hundred million
_RARER = 3  # a trigger is at least so many times rarer in trusted samples than in the batch


@dataclass(frozen=True)
class Proposal:
    """Something that some samples of one label share, and that trusted samples lack.

    :param apply: puts it on other samples, and leaves those as they are.
    :param carriers: the indices of the batch's samples that have it.
    :param evidence: how far that is from chance, which only ranks proposals of one kind.
    """

    label: int
    description: str
    apply: Callable[[Any], Any]
    carriers: np.ndarray
    evidence: float


def enrichment(
    own: np.ndarray, everywhere: np.ndarray, among_trusted: np.ndarray, labels: np.ndarray, label: Any
) -> np.ndarray:
    """For each thing counted, the log-likelihood ratio that `label` has more of it than all other samples do.

    It is 0 where chance could explain that, or trusted samples, whose `labels` are −1, have nearly as much.
    """
    sizes = np.bincount(labels + 1)
    nb_own, nb_trusted, pooled = sizes[label + 1], sizes[0], np.minimum(everywhere / len(labels), 1 - 1e-12)
    ratio = sum(
        xlogy(count, count / size / pooled) + xlogy(size - count, (1 - count / size) / (1 - pooled))
        for count, size in ((own, nb_own), (everywhere - own, len(labels) - nb_own))
    )
    is_novel = own / (len(labels) - nb_trusted) > _RARER * among_trusted / nb_trusted
    return np.where((ratio >= _LEAST_RATIO) & is_novel & (own / nb_own > pooled), ratio, 0)
