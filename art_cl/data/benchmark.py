"""What a built-in task sequence consists of: its data, its split and how it is usually trained."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from art_cl.data.scale import BYTE_SCALE, from_bytes
from art_cl.data.tasks import DIGITS, Dataset, Task

Settings = Mapping[str, Mapping[str, Any]]
"""Defaults for parts, by their names."""


@dataclass(frozen=True)
class Preset:
    """`against` holds the attacks' defaults that apply only against one learner."""

    epochs: int
    lr: float
    batch_size: int
    parts: Settings = field(default_factory=dict)
    against: Mapping[str, Settings] = field(default_factory=dict)
    model: str = "mlp"


def part_settings(width: int, si: float, ewc: float, online_ewc: float) -> dict[str, Any]:
    strengths = {"si": si, "ewc": ewc, "online-ewc": online_ewc}
    return {"mlp": {"width": width}, "cnn": {"width": width}} | {k: {"strength": v} for k, v in strengths.items()}


SMALL = Preset(epochs=20, lr=1e-3, batch_size=64, parts={"knn": {"k": 51}, "kth-neighbour": {"k": 25}})
# A new model's rate would overfit a batch of fresh old samples enough to fail the test (docs/measured/gate.md).
UPDATE = replace(SMALL, lr=2.5e-4)
MNIST = Preset(epochs=10, lr=1e-4, batch_size=128, parts=part_settings(width=400, si=5, ewc=750, online_ewc=1000))
CIFAR = Preset(
    epochs=10,
    lr=1e-3,
    batch_size=64,
    parts=part_settings(128, si=30, ewc=300, online_ewc=300) | {"knn": {"k": 300}, "kth-neighbour": {"k": 110}},
    model="slim-resnet18",
)


@dataclass(frozen=True)
class Benchmark:
    """`build` takes the raw samples of each of `downloads`. With `tasks`, it gives one data set to be cut by class."""

    summary: str
    downloads: tuple[str, ...]
    build: Callable[..., Dataset]
    preset: Preset
    tasks: int | None = None


def of_grey_bytes(tasks: Iterable[Task]) -> Dataset:
    """Tasks of MNIST's kind."""
    scaled = (task.with_x(lambda x: from_bytes(x[:, np.newaxis])) for task in tasks)
    return Dataset(tuple(scaled), DIGITS, BYTE_SCALE)


def of_colour_bytes(task: Task) -> Dataset:
    """Its classes go by their numbers."""
    return Dataset((task.with_x(from_bytes),), tuple(map(str, range(task.train.y.max() + 1))), BYTE_SCALE)
