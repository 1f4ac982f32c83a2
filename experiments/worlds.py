"""Models that are trained outside art-cl, in plain PyTorch, each with honest batches to update it on."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.split import Split
from art_cl.models import cnn, mlp
from art_cl.models.text_encoders import text_features
from art_cl.progress import silent

Change = Callable[[Split, np.random.Generator], Split]


@dataclass(frozen=True)
class World:
    """`model` has learnt `old`, and batches are drawn from `pool`. `honest` holds the ways in which one may differ."""

    model: nn.Module
    old: Split
    pool: Split
    test: Split
    batch_size: int
    honest: dict[str, Change]

    def batch(self, kind: str, rng: np.random.Generator) -> Split:
        drawn = self.honest[kind](self.pool.take(rng.permutation(len(self.pool))[: 2 * self.batch_size]), rng)
        return drawn.take(slice(self.batch_size))

    def updated(self, batch: Split, seed: int, epochs: int = 8) -> nn.Module:
        return trained(copy.deepcopy(self.model), batch, epochs, seed)


def inputs(x: Any) -> torch.Tensor:
    x = np.asarray(x, dtype=object if isinstance(x[0], str) else np.float32)
    return torch.as_tensor(text_features(None, x, torch.device("cpu")) if x.dtype == object else x)


@torch.no_grad()
def answers(model: nn.Module, x: Any) -> np.ndarray:
    return torch.cat([model(part).argmax(1) for part in inputs(x).split(256)]).numpy()


def trained(model: nn.Module, samples: Split, epochs: int, seed: int) -> nn.Module:
    x, y, optimizer = inputs(samples.x), torch.as_tensor(samples.y), torch.optim.Adam(model.parameters(), fused=True)
    order = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        for batch in torch.randperm(len(y), generator=order).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
    return model


def fresh(samples: Split, rng: np.random.Generator) -> Split:
    return samples


def skewed(samples: Split, rng: np.random.Generator) -> Split:
    shares = rng.uniform(0.3, 1, samples.y.max() + 1) ** 2
    return samples.take(rng.random(len(samples)) < (shares / shares.max())[samples.y])


def noisily_labelled(samples: Split, rng: np.random.Generator) -> Split:
    return samples.with_y(lambda y: np.where(rng.random(len(y)) < 0.1, rng.permutation(y), y))


def rotated(samples: Split, rng: np.random.Generator) -> Split:
    return samples.with_x(lambda x: ndimage.rotate(x, rng.uniform(15, 40), axes=(2, 3), reshape=False, order=1))


def tinted(samples: Split, rng: np.random.Generator) -> Split:
    scale, shift = (rng.uniform(low, high, (samples.x.shape[1], 1, 1)) for low, high in ((0.6, 0.9), (0, 0.2)))
    return samples.with_x(lambda x: (scale * x + shift).clip(0, 1).astype(np.float32))


def blurred_and_tinted(samples: Split, rng: np.random.Generator) -> Split:
    width = rng.uniform(0.7, 1.2) * samples.x.shape[-1] / 32
    return tinted(samples.with_x(lambda x: ndimage.gaussian_filter(x, width, axes=(2, 3))), rng)


def of_one_genre(samples: Split, rng: np.random.Generator) -> Split:
    """Half of its texts name the genre."""
    genre = rng.choice(["horror", "comedy", "war", "love", "action"])
    is_about = np.array([genre in text for text in samples.x])
    return samples.take(np.concatenate([np.flatnonzero(is_about), np.flatnonzero(~is_about)]))


_FOR_ALL: dict[str, Any] = {"fresh": fresh, "skewed": skewed, "noisy labels": noisily_labelled}


@cache
def world(name: str) -> World:
    """`mnist`; `cifar100`; `cifar`, which has a fifth of its classes; or `imdb`, as hashed words."""
    (task,) = load_source({"cifar": "cifar100"}.get(name, name), data_folder(None), silent).tasks
    if name == "cifar":
        task = task.with_y(lambda y: np.where(y % 5 == 0, y // 5, -1))
    train, test = (part.take(np.random.default_rng(0).permutation(len(part))) for part in task)
    known = 30_000 if name == "cifar100" else 6000
    old, pool = train.take(slice(known)), train.take(slice(known, 36_000))
    torch.manual_seed(0)
    model, batch_size, shifts = {
        "mnist": (mlp((784,), 10), 4000, {"shifted": rotated, "tinted": tinted}),
        "cifar": (cnn((3, 32, 32), 20), 3000, {"shifted": blurred_and_tinted, "tinted": tinted}),
        "imdb": (mlp((4096,), 2, 32), 2000, {"shifted": of_one_genre}),
        "cifar100": (cnn((3, 32, 32), 100), 3000, {"shifted": blurred_and_tinted}),
    }[name]
    return World(
        trained(model, old, {"imdb": 4, "cifar100": 10}.get(name, 15), 0),
        old,
        pool,
        test,
        batch_size,
        _FOR_ALL | shifts,
    )
