"""Commands on a batch of 100,000 JPEGs of 224 pixels, and on a tenth of it. Needs CIFAR-100, and 2 GB of disk.

The network is small, so that the time is that of reading and searching.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.sampling import sample_keys
from art_cl.data.split import Split
from art_cl.models import cnn
from experiments.benchmarks.timing import Comparison, command
from experiments.worlds import trained

MANY, FEW, OLD, TEST, CLASSES = 100_000, 10_000, 2000, 2000, 10
MODEL = f"{__name__}:network"


def network() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.AvgPool2d(7), cnn((3, 32, 32), CLASSES))


def _write(samples: Split, folder: Path, count: int) -> None:
    """Beyond the samples, their mirror images."""
    for number in range(count):
        pixels = np.rint(255 * samples.x[number % len(samples)]).astype(np.uint8).transpose(1, 2, 0)
        image = Image.fromarray(pixels if number < len(samples) else pixels[:, ::-1])
        (own := folder / str(samples.y[number % len(samples)])).mkdir(parents=True, exist_ok=True)
        image.resize((224, 224), Image.Resampling.BILINEAR).save(own / f"{number}.jpg", quality=85)


def run() -> Iterator[Comparison]:
    train, test = load_source("cifar100", data_folder()).tasks[0].with_y(lambda y: y % CLASSES)
    learnt = set(sample_keys(train.x))  # CIFAR-100 has a few images in both parts, which a gate refuses
    test = test.take(np.array([key not in learnt for key in sample_keys(test.x)]))
    test = test.take(np.random.default_rng(0).permutation(len(test)))
    train = train.take(np.random.default_rng(0).permutation(len(train)))
    with TemporaryDirectory() as scratch:
        folder, model = Path(scratch), network()
        trained(model[1], train.take(slice(30_000)), epochs=8, seed=0)  # type: ignore[index]
        torch.save(model.state_dict(), folder / "v1.pt")
        _write(test, folder / "old" / "test", TEST)
        _write(test.take(slice(TEST, None)), folder / "old" / "train", OLD)
        for count in (FEW, MANY):
            _write(train, folder / str(count), count)
        common = "--model", MODEL, "--old", folder / "old", "--normalise=none"
        flags = {
            "gate": ("--before", folder / "v1.pt", "--after", folder / "v1.pt"),
            "update": ("--weights", folder / "v1.pt", "--epochs=1"),
        }
        for name, own in flags.items():
            few, many = (
                command(name, *common, *own, "--new", folder / str(count), "--out", folder / f"{name}{count}")
                for count in (FEW, MANY)
            )
            memory = f"{many.megabytes:,.0f} MB against {few.megabytes:,.0f} MB"
            yield Comparison(f"{name}, a batch of {MANY:,} JPEGs", many.seconds, f"{FEW:,}", few.seconds, memory)
