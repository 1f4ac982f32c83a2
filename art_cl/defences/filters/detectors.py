"""ART's activation-based detectors, on the features of a model that was trained on the suspects."""

from collections.abc import Callable

import numpy as np
from art.defences.detector.poison import ActivationDefence, PoisonFilteringDefence, SpectralSignatureDefense
from torch import nn

from art_cl.defences.kinds import Filter, Suspects
from art_cl.errors import check_count, check_name, check_number
from art_cl.estimators.art_compat import CompatibleClassifier


def detect(
    detector: Callable[..., PoisonFilteringDefence], features: np.ndarray, y: np.ndarray, least: int, **settings: object
) -> np.ndarray:
    """True for the samples taken for clean. A class with fewer than `least` samples, which ART cannot bear, is kept."""
    keep = np.ones(len(y), dtype=bool)
    judged = np.bincount(y)[y] >= least
    if judged.any():
        features, labels = features[judged], np.unique(y[judged], return_inverse=True)[1]
        if not labels.any():  # ART wants two classes, so a lone one is shown to it twice
            features, labels = np.vstack([features] * 2), np.repeat([0, 1], len(labels))
        nb_classes = labels.max() + 1
        view = CompatibleClassifier(nn.Identity(), nn.CrossEntropyLoss(), features.shape[1:], nb_classes, device="cpu")
        verdicts = detector(view, features, np.eye(nb_classes)[labels]).detect_poison(**settings)[1]
        keep[judged] = verdicts[: judged.sum()]
    return keep


class ActivationClustering(Filter):
    """Drops the suspicious cluster of each class's features."""

    def __init__(self, nb_clusters: int = 2, nb_dims: int = 10, cluster_analysis: str = "smaller") -> None:
        check_count("nb_clusters", nb_clusters, least=2)
        check_count("nb_dims", nb_dims)
        check_name("cluster_analysis", cluster_analysis, ("smaller", "relative-size", "distance"))
        self.nb_clusters = nb_clusters
        self.nb_dims = nb_dims
        self.cluster_analysis = cluster_analysis

    def keep(self, suspects: Suspects) -> np.ndarray:
        features, least = suspects.trial().features(suspects.x), max(self.nb_clusters, self.nb_dims) + 1
        return detect(ActivationDefence, features, suspects.y, least, **vars(self))


class SpectralSignature(Filter):
    """Drops the samples that lie furthest along each class's main direction in feature space."""

    def __init__(self, expected_pp_poison: float = 0.1, eps_multiplier: float = 1.5) -> None:
        check_number("expected_pp_poison", expected_pp_poison, most=1)
        check_number("eps_multiplier", eps_multiplier, most=0.99 / expected_pp_poison)
        self.expected_pp_poison = expected_pp_poison
        self.eps_multiplier = eps_multiplier

    def keep(self, suspects: Suspects) -> np.ndarray:
        return detect(SpectralSignatureDefense, suspects.trial().features(suspects.x), suspects.y, 10, **vars(self))
