"""The files behind the built-in data sets: where they come from, and where they are kept."""

import gzip
import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from art_cl.errors import InputError, check_name


@dataclass(frozen=True)
class DataFile:
    """`path` is relative to the data folder, in torchvision's layout. `checksum` is `algorithm:hex`.

    `elsewhere` are other places in which the same data may lie.
    """

    path: str
    mirrors: tuple[str, ...]
    checksum: str
    elsewhere: tuple[str, ...] = ()

    @property
    def is_idx(self) -> bool:
        return self.path.endswith("-ubyte.gz")

    @property
    def urls(self) -> list[str]:
        return [mirror + Path(self.path).name for mirror in self.mirrors]

    def locate(self, folder: Path) -> Path | None:
        """The file in `folder`, packed or unpacked."""
        names = (self.path, self.path.removesuffix(".gz"), *self.elsewhere)
        return next((folder / name for name in names if (folder / name).exists()), None)

    def is_official(self, file: BinaryIO, packed: bool) -> bool:
        """IDX files are summed unpacked, because mirrors and packagers compress them differently."""
        algorithm, expected = self.checksum.split(":")
        content = gzip.GzipFile(fileobj=file, mode="rb") if self.is_idx and packed else file
        return hashlib.file_digest(content, algorithm).hexdigest() == expected  # type: ignore[arg-type]


def data_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("ART_CL_DATA") or user_cache_path("art-cl")).expanduser()


def is_users_own(path: Path) -> bool:
    """Whether a path that has a built-in name could be data. Downloads and results are often named so too."""
    marks = ("raw", "result.json", ".art-cl.lock", "aclImdb*", "*_32x32.mat", "cifar-10*")
    return path.is_dir() and not any(any(path.glob(mark)) for mark in marks)


def check_known(kind: str, name: str, known: Collection[str]) -> None:
    """Require a built-in name, or a path that exists."""
    if name in known and is_users_own(Path(name)):
        raise InputError(
            f"{name} is both a built-in {kind} and a folder here; write ./{name} for yours, "
            "or run from another folder for the built-in one."
        )
    if name in known or (name and Path(name).exists()):
        return
    if Path(name).suffix or Path(name).name != name:
        raise InputError(f"{name} does not exist.")
    check_name(kind, name, sorted(known))


def _idx_files(folder: str, mirrors: tuple[str, ...], sums: dict[str, str]) -> tuple[DataFile, ...]:
    return tuple(DataFile(f"{folder}/raw/{name}.gz", mirrors, f"sha256:{digest}") for name, digest in sums.items())


def _cifar(classes: int, md5: str, *unpacked: str) -> tuple[DataFile, ...]:
    """torchvision unpacks its own release straight into the data folder."""
    elsewhere = tuple(f"{parent}{name}" for name in unpacked for parent in (f"CIFAR{classes}/", ""))
    path = f"CIFAR{classes}/cifar-{classes}-binary.tar.gz"
    return (DataFile(path, ("https://www.cs.toronto.edu/~kriz/",), f"md5:{md5}", elsewhere),)


_SVHN_HOME = ("http://ufldl.stanford.edu/housenumbers/",)

# Training files come before test files, and images before labels.
DOWNLOADS: dict[str, tuple[DataFile, ...]] = {
    "mnist": _idx_files(
        "MNIST",
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
            "http://yann.lecun.com/exdb/mnist/",
        ),
        {
            "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        },
    ),
    "fashion-mnist": _idx_files(
        "FashionMNIST",
        (
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/",
        ),
        {
            "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        },
    ),
    "kmnist": _idx_files(
        "KMNIST",
        ("https://codh.rois.ac.jp/kmnist/dataset/kmnist/", "http://codh.rois.ac.jp/kmnist/dataset/kmnist/"),
        {
            "train-images-idx3-ubyte": "7112ba9ec422d98de4885262d4a4dff14cc4fefb81c11ace8bf563a8255df5c3",
            "train-labels-idx1-ubyte": "2a16eeae62da984b8bd24fa32e31d47291f01dac3fe84d5594f304f71e7d374b",
            "t10k-images-idx3-ubyte": "76fbd229ce87db80dd281af5e6670de4ad0e42fb30a7bd643972994c47c1f42e",
            "t10k-labels-idx1-ubyte": "a11dc742be8e781a40a92f53d6a4957e7b7d36df2faa097659131ebfd8fd60c6",
        },
    ),
    "imdb": (
        DataFile(
            "IMDB/aclImdb_v1.tar.gz",
            ("https://ai.stanford.edu/~amaas/data/sentiment/",),
            "md5:7c2ac02c03563afcf9b574c7e56c153a",
            ("IMDB/aclImdb",),
        ),
    ),
    "cifar10": _cifar(10, "c32a1d4ab5d03f1284b67883e8d87530", "cifar-10-batches-bin", "cifar-10-batches-py"),
    "cifar100": _cifar(100, "03b5dce01913d631647c71ecec9e9cb8", "cifar-100-binary", "cifar-100-python"),
    "svhn": (
        DataFile("SVHN/train_32x32.mat", _SVHN_HOME, "md5:e26dedcc434d2e4c54c9b2d4a06d8373"),
        DataFile("SVHN/test_32x32.mat", _SVHN_HOME, "md5:eb5a983be6a315427106f1b164d9cef3"),
    ),
}

# The single data sets, each with the downloads that it needs.
SOURCES: dict[str, tuple[str, ...]] = {
    "digits-parity": (),
    "digits17": (),
    "digits": (),
    "mnist17": ("mnist",),
    "mnist": ("mnist",),
    "svhn17": ("svhn",),
    "svhn": ("svhn",),
    "cifar10": ("cifar10",),
    "cifar100": ("cifar100",),
    "imdb": ("imdb",),
}
