"""python -m experiments.regions CIFAR_TRAIN_BIN RESNET18_SAFETENSORS

Which features make the best region for a seal? Every figure is from held-out training samples. Needs the MNIST and IMDB
files, train.bin of CIFAR-100's binary release, and the weights of timm/resnet18.a1_in1k.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from safetensors.torch import load_file
from torchvision.models import resnet18

from art_cl import SealSpec, run_certify
from art_cl.certificates.seal.region import SealRegion
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.scenarios import cut_by_class
from art_cl.data.sources import small_digits
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task
from art_cl.defences import DomainAdversarialDefence
from art_cl.defences.seal.view import View
from art_cl.models.text_encoders import as_features
from art_cl.progress import silent
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.tasks import load_sequence
from experiments.tables.stored import RESULTS

COVER, ROWS = 0.9, 8000
TOPICS = ("horror", "comedy", "war")
Describe = Callable[[np.ndarray], np.ndarray]


def built_in(name: str, scenario: Any = "domain") -> Dataset:
    spec = SealSpec(dataset=name, scenario=scenario, holdout=True, train_rows=ROWS, test_rows=2000)
    return load_sequence(spec, None, silent)


def reviews_by_topic() -> Dataset:
    """A task for each topic, of the reviews that name it and no other."""
    imdb = load_source("imdb", data_folder())
    texts, y = imdb.tasks[0].train.xy
    names = np.array([[topic in text.lower().split() for topic in TOPICS] for text in texts])
    tasks = (
        Task.split_from(Split(texts[rows], y[rows])) for rows in (names & (names.sum(axis=1, keepdims=True) == 1)).T
    )
    return as_features(replace(imdb, tasks=tuple(tasks)), None, torch.device("cpu"), silent)


def cifar(train_bin: Path, weights: Path) -> tuple[Dataset, Dataset]:
    """Ten tasks of ten classes with 120 samples each: as pixels, and as features of a frozen ResNet-18 at 112 px."""
    records = np.fromfile(train_bin, dtype=np.uint8).reshape(-1, 3074)
    records = np.concatenate([records[records[:, 1] == label][:120] for label in range(100)])
    pixels = Task.split_from(
        Split(records[:, 2:].reshape(-1, 3, 32, 32) / np.float32(255), records[:, 1].astype(np.int64))
    )
    backbone = resnet18()
    backbone.load_state_dict(load_file(weights))
    backbone.fc = torch.nn.Identity()
    backbone.eval().to(memory_format=torch.channels_last)

    @torch.no_grad()
    def features(x: np.ndarray) -> np.ndarray:
        batches = (torch.nn.functional.interpolate(one, 112, mode="bicubic") for one in torch.tensor(x).split(32))
        return torch.cat([backbone((batch - 0.45) / 0.226) for batch in batches]).numpy()

    extracted = pixels.with_x(features)
    scaled = extracted.with_x(lambda x: np.minimum(1, x / extracted.train.x.max()))
    whole = (Dataset((task,), tuple(map(str, range(100)))) for task in (pixels, scaled))
    as_pixels, as_features = (cut_by_class(one, 10, "class") for one in whole)
    return as_pixels, as_features


def captured(data: Dataset, scenario: Any, as_pixels: Dataset | None = None) -> Iterator[tuple[str, float]]:
    """For each kind of features, the share of later tasks' samples that task 1's region holds."""
    spec, first = SealSpec(scenario=scenario, lr=1e-3, epochs=10), data.tasks[0]
    model = ModelConfig.of(spec, spec.preset, data).build(seed=100)
    model.learn(first.train)
    x_target, y_target = small_digits().train.xy
    mapping = DomainAdversarialDefence(x_target=x_target, y_target=y_target, norm_cap=1.0)
    mapping.fit(*first.train.xy)
    answers = [model.scores(task.test.x, 1).argmax(axis=1) for task in data.tasks]

    def share(tasks: tuple[Task, ...], describe: Describe) -> float:
        scale = 1 / describe(tasks[0].train.x[:2000]).max()
        seen = [View("inputs", True, scale=scale)(describe(task.test.x)) for task in tasks]
        shaping = View("inputs", True, scale=scale)(describe(tasks[0].train.x))
        y = np.concatenate([first.test.y, first.train.y])
        region = SealRegion.fit(np.vstack([seen[0], shaping]), y, answers[0], COVER)
        later = (region.distances(z, own) for z, own in zip(seen[1:], answers[1:], strict=True))
        return float(np.concatenate(list(map(region.holds, later))).mean())

    yield "inputs", share((as_pixels or data).tasks, np.asarray)
    if as_pixels:
        yield "frozen backbone", share(data.tasks, np.asarray)
    yield "last hidden layer", share(data.tasks, model.features)
    yield "domain map", share(data.tasks, mapping.pipeline.features)


@click.command(help=__doc__)
@click.argument("train_bin", type=click.Path(exists=True, path_type=Path))
@click.argument("weights", type=click.Path(exists=True, path_type=Path))
def main(train_bin: Path, weights: Path) -> None:
    pixels, features = cifar(train_bin, weights)
    shares = {
        "fellowship": dict(captured(built_in("fellowship"), "domain")),
        "rotated": dict(captured(built_in("rotated"), "domain")),
        "split-mnist, class": dict(captured(built_in("split-mnist", "class"), "class")),
        "CIFAR-100, class": dict(captured(features, "class", pixels)),
        "IMDB by topic, as word bins": dict(captured(reviews_by_topic(), "domain")),
    }
    sequence = run_certify(SealSpec(scenario="class", learner="replay", memory=2000, first_seed=100), data=features)
    default = {key: [task[key] for task in sequence.tasks] for key in sequence.covers[0] if key != "cover"}
    result = {"captured": shares, "cifar": [{"cover": None, **default}, *sequence.covers]}
    (RESULTS / "regions.json").write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
