"""One task in an .npz file."""

import math
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from art_cl.data.labels import label_column
from art_cl.data.limits import Allowance
from art_cl.errors import InputError

Part = tuple[np.ndarray, np.ndarray]


def read_npz(path: Path, allowance: Allowance) -> tuple[Part, Part | None]:
    """The raw training rows and labels, and the test ones if there are any."""
    try:
        with ZipFile(path) as archive:
            members = {name.casefold().removesuffix(".npy"): name for name in archive.namelist()}
            train = ("x", "y") if "x" in members and "x_train" not in members else ("x_train", "y_train")
            test = ("x_test", "y_test") if {"x_test", "y_test"} & set(members) else ()
            if lacking := [key for key in (*train, *test) if key not in members]:
                raise InputError(f"{path} lacks {' and '.join(lacking)}; it holds {', '.join(members) or 'nothing'}.")
            arrays = {key: _read_array(archive, members[key], f"{key} in {path}", allowance) for key in (*train, *test)}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated, damaged or not an .npz file ({error}).") from error

    def part(x_key: str, y_key: str) -> Part:
        x = arrays[x_key]
        if x.dtype.kind not in "fiub" or not 2 <= x.ndim <= 4 or x.size == 0:
            raise InputError(
                f"{x_key} in {path} must hold rows of numbers or images, not {x.dtype} of shape {x.shape}."
            )
        if not np.isfinite([x.min(), x.max()]).all():
            raise InputError(f"{x_key} in {path} holds NaN or infinite values.")
        return x, label_column(arrays[y_key], len(x), f"{y_key} in {path}")

    return part(*train), part(*test) if test else None


def _read_array(archive: ZipFile, member: str, where: str, allowance: Allowance) -> np.ndarray:
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{where} holds pickled Python objects, which are never loaded; save numbers or dtype=str."
            )
        allowance.spend(math.prod(shape) * max(1, dtype.itemsize // 8), where)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
