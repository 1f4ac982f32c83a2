"""Features that no training sample can move, under the k-th neighbour, on held-out training samples of MNIST."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.certificates.votes import UNSURE, median_radius
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners import KthNeighbour
from art_cl.models import fixed
from art_cl.models.fixed_features import GradientHistograms, straightened
from experiments.resumable import kept_in

HELD_OUT = 2000


def _pooled(x: Tensor) -> Tensor:
    return (functional.avg_pool2d(x, 7, stride=4, padding=2).flatten(1) + 1e-4).sqrt()


def random_convolutions(x: Tensor) -> Tensor:
    kernels = torch.randn(16, 1, 5, 5, generator=torch.Generator().manual_seed(0))
    return _pooled(functional.conv2d(straightened(x), kernels - kernels.mean((2, 3), keepdim=True), padding=2).relu())


def scattering(x: Tensor) -> Tensor:
    """Moduli of Gabor wavelets in six directions: at two scales, and the coarse ones again on the fine."""

    def moduli(images: Tensor, width: float) -> Tensor:
        places, angles = torch.arange(-4.0, 5), torch.arange(6)[:, None, None] * math.pi / 6
        along = places[:, None] * angles.sin() + places * angles.cos()
        wavelets = torch.exp(-(places[:, None] ** 2 + places**2) / (2 * width**2) + 2j * along / width) / width**2
        wavelets = wavelets - wavelets.mean((1, 2), keepdim=True)
        return torch.hypot(
            *(functional.conv2d(images, part[:, None], padding=4) for part in (wavelets.real, wavelets.imag))
        )

    fine, coarse = (moduli(straightened(x), width) for width in (1.0, 2.0))
    return _pooled(torch.cat([fine, coarse, moduli(fine.mean(1, keepdim=True), 2.0)], dim=1))


def radii_of(learner: Any, x: np.ndarray, y: np.ndarray, x_test: np.ndarray, y_test: np.ndarray) -> np.ndarray:
    """On features as they are, with `UNSURE` for a wrong answer."""
    head = nn.Sequential(nn.Linear(x.shape[1], nb_classes := int(y.max()) + 1))
    classifier = ContinualPyTorchClassifier(head, nn.CrossEntropyLoss(), x.shape[1:], nb_classes, learner=learner)
    classifier.fit_task(x, y)
    return np.where(classifier.predict(x_test, 512).argmax(1) == y_test, classifier.certified_radius(x_test), UNSURE)


@torch.no_grad()
def trial(features: Callable[[Tensor], Tensor], x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    z = torch.cat([features(block) for block in torch.tensor(x).split(200)]).numpy()
    radius = radii_of(KthNeighbour(), z[HELD_OUT:], y[HELD_OUT:], z[:HELD_OUT], y[:HELD_OUT])
    return {"certified": float(np.mean(radius >= 0)), "median_radius": median_radius(radius)}


def main() -> None:
    torch.set_num_threads(1)
    train, kept = load_source("mnist", data_folder()).tasks[0].train, kept_in("fixed_features")
    candidates: dict[str, Any] = {
        "pixels": nn.Flatten(),
        "straightened pixels": lambda x: straightened(x).flatten(1),
        "random convolutions": random_convolutions,
        "scattering": scattering,
        "gradient histograms": GradientHistograms(),
        "the same, whitened: fixed": fixed((1, 28, 28), 10)[:-1],  # type: ignore[index]
    }
    x, y = train.take(np.random.default_rng(1).permutation(len(train))).xy
    for name, features in candidates.items():
        kept({"features": name}, partial(trial, features, x, y))


if __name__ == "__main__":
    main()
