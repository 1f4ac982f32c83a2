"""CIFAR-10 and CIFAR-100: the binary release, packed or not, and the pickled one that torchvision keeps."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data.readers.official import packed_files, reading
from art_cl.errors import InputError

Component = tuple[np.ndarray, np.ndarray]
_SHAPE, _PIXELS = (3, 32, 32), 3072
_BINARY_FILES = {
    10: ([f"data_batch_{number}.bin" for number in range(1, 6)], ["test_batch.bin"]),
    100: (["train.bin"], ["test.bin"]),
}


def is_pickled(path: Path) -> bool:
    return path.name.endswith(("-py", "-python"))


def read_cifar(path: Path, nb_classes: int) -> list[Component]:
    """Images as bytes, shape (n, 3, 32, 32), and their labels, of the training and the test part."""
    if is_pickled(path):
        return _unpickled(path, nb_classes)
    parts, label_bytes = _BINARY_FILES[nb_classes], 1 + (nb_classes == 100)  # the coarse label comes first
    with reading(path):
        contents = _contents(path, {name for part in parts for name in part})
        records = [
            np.frombuffer(b"".join(contents[name] for name in part), np.uint8).reshape(-1, label_bytes + _PIXELS)
            for part in parts
        ]
        labels = [rows[:, label_bytes - 1].astype(np.int64) for rows in records]
        if any(not np.array_equal(np.unique(y), np.arange(nb_classes)) for y in labels):
            raise ValueError(f"its labels are not the {nb_classes} classes")
    return [(rows[:, label_bytes:].reshape(-1, *_SHAPE), y) for rows, y in zip(records, labels, strict=True)]


def _contents(path: Path, names: set[str]) -> dict[str, bytes]:
    if path.is_dir():
        return {name: (path / name).read_bytes() for name in names}
    return {file.name: content for file, content in packed_files(path, lambda name: Path(name).name in names)}


def _unpickled(folder: Path, nb_classes: int) -> list[Component]:
    from torchvision import datasets

    def batch(name: str, checksum: str) -> dict[str, Any]:
        with reading(folder / name):
            content = (folder / name).read_bytes()
        if hashlib.md5(content).hexdigest() != checksum:
            raise InputError(
                f"{folder / name} is a pickle without the official checksum, so it is not read; delete it."
            )
        return pickle.loads(content, encoding="latin1")

    release, key = (datasets.CIFAR10, "labels") if nb_classes == 10 else (datasets.CIFAR100, "fine_labels")
    parts = ([batch(*listed) for listed in files] for files in (release.train_list, release.test_list))
    return [
        (
            np.concatenate([one["data"] for one in part]).reshape(-1, *_SHAPE),
            np.concatenate([one[key] for one in part]).astype(np.int64),
        )
        for part in parts
    ]
