"""Readers for the official formats of the built-in data sets."""

import gzip
import math
import re
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from art_cl.errors import InputError

_REVIEW = re.compile(r"(?:^|/)(train|test)/(neg|pos)/\d[^/]*\.txt$")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        struct.error,
        zlib.error,
        tarfile.TarError,
        MatReadError,
    ) as error:
        raise InputError(
            f"{path} is truncated or damaged ({error}); delete it, and it will be fetched again."
        ) from error


def read_idx(path: Path) -> np.ndarray:
    """The array of bytes in an IDX file, gzipped or not."""
    with reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise ValueError("it has no IDX header")
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
        if values.size != math.prod(shape):
            raise ValueError(f"it holds {values.size:,} of {math.prod(shape):,} values")
        return values.reshape(shape).copy()


def read_svhn(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Images as bytes, shape (n, 3, 32, 32), and their digits."""
    with reading(path):
        content = loadmat(path, variable_names=("X", "y"))
        return content["X"].transpose(3, 2, 0, 1), content["y"].ravel().astype(np.int64) % 10


def read_imdb(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Texts and labels (1 is positive) of the training and test parts, from the archive or the unpacked folder."""
    with reading(path):
        reviews = sorted(_reviews(path))
        parts = [[(text, label) for (part, label, _), text in reviews if part == name] for name in ("train", "test")]
        if not all(parts):
            raise ValueError("it lacks the training or the test reviews")
        return [
            (
                np.array([text.decode() for text, _ in part], dtype=object),
                np.array([int(label == "pos") for _, label in part]),
            )
            for part in parts
        ]


def packed_files(path: Path, is_wanted: Callable[[str], object]) -> Iterator[tuple[Path, bytes]]:
    """The files of a .tar.gz whose names are wanted, in one pass."""
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if is_wanted(member.name) and (content := archive.extractfile(member)):
                yield Path(member.name), content.read()
        stream.read()  # reaching the end is what checks gzip's own sum


def _reviews(path: Path) -> Iterator[tuple[tuple[str, str, str], bytes]]:
    if path.is_dir():
        for file in path.glob("*/*/*.txt"):
            if match := _REVIEW.search(file.as_posix()):
                yield (match[1], match[2], file.name), file.read_bytes()
        return
    for file, content in packed_files(path, _REVIEW.search):
        part, label, name = file.parts[-3:]
        yield (part, label, name), content
