"""ART's activation-based detectors, pointed at the features and not at the logits."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from art.defences.detector.poison import ActivationDefence, PoisonFilteringDefence, SpectralSignatureDefense
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from art_cl.defences.stages import Filter, Site, Suspects
from art_cl.errors import InputError, check_count, check_name, check_number
from art_cl.estimators.mended import MendedClassifier

_ROWS_AT_ONCE = 512


def hidden_features(classifier: PyTorchClassifier, x: np.ndarray) -> np.ndarray:
    """What enters the last linear or convolutional layer that the model runs, flattened."""
    entering: dict[str, Tensor] = {}
    features = []
    with ExitStack() as hooks:
        for layer in classifier.model.modules():
            if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, args: entering.update(last=args[0])))
        for start in range(0, len(x), _ROWS_AT_ONCE):
            classifier.predict(x[start : start + _ROWS_AT_ONCE], batch_size=_ROWS_AT_ONCE)
            if not entering:
                raise InputError("The model has no linear or convolutional layer whose input could serve as features.")
            features.append(entering["last"].flatten(1).float().cpu().numpy())
    return np.concatenate(features)


def detect_on_features(
    detector: Callable[..., PoisonFilteringDefence],
    classifier: PyTorchClassifier,
    x: np.ndarray,
    y: np.ndarray,
    least: int = 10,
    **settings: object,
) -> np.ndarray:
    """Run one of ART's detectors on `hidden_features`; True for the rows that it takes for clean.

    `y` holds class indices. A class with fewer than `least` rows is kept unjudged, so absent classes do no harm.
    """
    keep = np.ones(len(y), dtype=bool)
    judged = np.bincount(y)[y] >= least
    if judged.any():
        features, (classes, labels) = hidden_features(classifier, x[judged]), np.unique(y[judged], return_inverse=True)
        # ART wants two classes, so a lone one is shown to it twice.
        if len(classes) == 1:
            features, labels = np.vstack([features] * 2), np.repeat([0, 1], len(labels))
        view = MendedClassifier(
            nn.Sequential(nn.Identity()), nn.CrossEntropyLoss(), features.shape[1:], labels.max() + 1, device="cpu"
        )
        verdicts = detector(view, features, np.eye(labels.max() + 1)[labels]).detect_poison(**settings)[1]
        keep[judged] = verdicts[: judged.sum()]
    return keep


def activation(site: Site, nb_clusters: int = 2, nb_dims: int = 10, cluster_analysis: str = "smaller") -> Filter:
    check_count("nb_clusters", nb_clusters, least=2)
    check_count("nb_dims", nb_dims)
    check_name("cluster_analysis", cluster_analysis, ("smaller", "relative-size", "distance"))
    settings = {"nb_clusters": nb_clusters, "nb_dims": nb_dims, "cluster_analysis": cluster_analysis}

    def keep(suspects: Suspects) -> np.ndarray:
        least = max(nb_clusters, nb_dims) + 1
        return detect_on_features(ActivationDefence, suspects.trial(), suspects.x, suspects.y, least, **settings)

    return Filter(keep)


def spectral_signature(site: Site, expected_pp_poison: float = 0.1, eps_multiplier: float = 1.5) -> Filter:
    check_number("expected_pp_poison", expected_pp_poison, most=1)
    check_number("eps_multiplier", eps_multiplier, most=0.99 / expected_pp_poison)
    settings = {"expected_pp_poison": expected_pp_poison, "eps_multiplier": eps_multiplier}
    return Filter(
        lambda suspects: detect_on_features(
            SpectralSignatureDefense, suspects.trial(), suspects.x, suspects.y, 10, **settings
        )
    )
