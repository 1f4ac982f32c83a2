"""The built-in single data sets as arrays, and the state of their files."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from art_cl.data.benchmark import Benchmark, of_colour_bytes
from art_cl.data.catalogue import DOWNLOADS, DataFile
from art_cl.data.download import obtain
from art_cl.data.readers.cifar import is_pickled, read_cifar
from art_cl.data.readers.official import read_idx, read_imdb, read_svhn
from art_cl.data.scale import BYTE_SCALE, from_bytes
from art_cl.data.split import Split
from art_cl.data.tasks import DIGITS, Dataset, Task
from art_cl.errors import InputError
from art_cl.progress import Progress

DIGITS_SCALE = "0 to 1 stands for the grey levels 0 to 16"
_CIFAR_CLASSES = {"cifar10": 10, "cifar100": 100}


def small_digits() -> Task:
    """scikit-learn's 8×8 digits, which come with the package."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return Task.split_from(Split((digits.images[:, None] / 16).astype(np.float32), digits.target.astype(np.int64)))


def load_download(name: str, folder: Path, progress: Progress) -> tuple[Task, tuple[str, ...]]:
    """The raw samples of one entry of `DOWNLOADS`, and a note if they are not the official ones."""
    paths = [obtain(file, folder, progress) for file in DOWNLOADS[name]]
    if name == "imdb":
        train, test = read_imdb(paths[0])
    elif name in _CIFAR_CLASSES:
        train, test = read_cifar(paths[0], _CIFAR_CLASSES[name])
    elif name == "svhn":
        train, test = map(read_svhn, paths)
    else:
        train, test = _idx_pair(*paths[:2]), _idx_pair(*paths[2:])
    task = Task.of_arrays(*train, *test)
    # A pickle is checked as it is read.
    if is_pickled(paths[0]) or all(map(_is_official, DOWNLOADS[name], paths)):
        return task, ()
    sizes = f"{len(task.train):,} training and {len(task.test):,} test samples"
    return task, (f"The {name} files ({sizes}) do not have the official checksums.",)


def load_benchmark(benchmark: Benchmark, folder: Path, progress: Progress) -> Dataset:
    downloads = [load_download(name, folder, progress) for name in benchmark.downloads]
    data = benchmark.build(*(task for task, _ in downloads))
    return replace(data, notes=tuple(note for _, notes in downloads for note in notes))


def load_source(name: str, folder: Path, progress: Progress) -> Dataset:
    """One entry of `SOURCES`."""
    base = name.removesuffix("17").removesuffix("-parity")
    task, notes = (small_digits(), ()) if base == "digits" else load_download(base, folder, progress)
    if base == "imdb":
        return Dataset((task,), ("neg", "pos"), notes=notes)
    if base in _CIFAR_CLASSES:
        return replace(of_colour_bytes(task), notes=notes)
    classes: tuple[str, ...] = DIGITS
    if name.endswith("17"):
        task, classes = task.with_y(lambda y: np.select([y == 1, y == 7], [0, 1], -1)), ("1", "7")
    elif name.endswith("-parity"):
        task, classes = task.with_y(lambda y: y % 2), ("even", "odd")
    if base == "digits":
        return Dataset((task,), classes, DIGITS_SCALE)
    return Dataset((task.with_x(lambda x: from_bytes(x if x.ndim == 4 else x[:, None])),), classes, BYTE_SCALE, notes)


def verify(folder: Path) -> Iterator[tuple[DataFile, str]]:
    """Each file with its state: `ok`, `missing`, `damaged`, or `unofficial` if it is whole but another release."""
    for name, files in DOWNLOADS.items():
        for file in files:
            path = file.locate(folder)
            if path is None:
                yield file, "missing"
            elif _is_official(file, path):
                yield file, "ok"
            elif file.is_idx:  # the format has no sum of its own that could tell damage from a deliberate change
                yield file, "damaged"
            else:
                try:
                    if name in _CIFAR_CLASSES:
                        read_cifar(path, _CIFAR_CLASSES[name])
                    else:
                        (read_imdb if name == "imdb" else read_svhn)(path)
                except InputError:
                    yield file, "damaged"
                else:
                    yield file, "ok" if is_pickled(path) else "unofficial"


def _is_official(file: DataFile, path: Path) -> bool:
    try:
        with path.open("rb") as content:
            return file.is_official(content, packed=path.suffix == ".gz")
    except (OSError, EOFError, zlib.error):
        return False


def _idx_pair(images: Path, labels: Path) -> tuple[np.ndarray, np.ndarray]:
    x, y = read_idx(images), read_idx(labels)
    if x.shape[1:] != (28, 28) or y.shape != x.shape[:1] or y.max(initial=0) > 9:
        raise InputError(f"{images} and {labels.name} must hold 28×28 images and one label from 0 to 9 for each.")
    return x, y.astype(np.int64)
