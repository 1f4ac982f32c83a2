"""Tasks in .npz files, and in folders of .npy files, which are read as they are needed."""

import itertools
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from art_cl.data.labels import label_column
from art_cl.data.lazy import in_memory, lazily
from art_cl.data.limits import Allowance
from art_cl.data.readers import PARTS, RawTask, Read, some
from art_cl.data.readers.folders import Layout, npy_files
from art_cl.data.split import Split, objects
from art_cl.errors import InputError

_ROLES = {
    **dict.fromkeys(("x", "images", "data", "features", "inputs"), "x"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "y"),
}


def read_arrays(layout: Layout, slices: Sequence[str] = ()) -> Read:
    read, allowance, unused = Read([]), Allowance(), dict[str, None]()
    for files in layout.tasks.values():
        task: RawTask = {}
        for part, path in files.items():
            found, others = _read_file(path, part, allowance, slices, layout.needs_training)
            if twice := found.keys() & task.keys():
                raise InputError(f"{path} holds {twice.pop()} rows, and so does another file of its task.")
            task |= found
            unused |= dict.fromkeys(others)
        read.tasks.append(task)
    if unused:
        read.notes.append(f"Arrays left out: {some(list(unused))}.")
    return read


def checked_split(x: np.ndarray, y: np.ndarray, x_name: str, y_name: str) -> Split:
    if x.ndim == 1 and x.dtype.kind in "OU" and all(isinstance(text, str) for text in x.tolist()):
        return Split(objects(x.tolist()), label_column(y, len(x), y_name))
    if x.dtype.kind not in "fiub" or not 2 <= x.ndim <= 4 or x.size == 0:
        raise InputError(f"{x_name} must hold rows of numbers or images, not {x.dtype} of shape {x.shape}.")
    if not np.isfinite([x.min(), x.max()]).all():
        raise InputError(f"{x_name} holds NaN or infinite values.")
    return Split(x, label_column(y, len(x), y_name))


def _read_file(
    path: Path, own_part: str, allowance: Allowance, slices: Sequence[str], needs_own_part: bool
) -> tuple[RawTask, list[str]]:
    """The parts in a file, and the names of its other arrays."""
    try:
        with _opened(path, allowance) as members:
            keys, task = _keys_by_role(members, own_part), {}
            for part in dict.fromkeys([own_part] * (needs_own_part or not keys) + [part for part, _ in keys]):
                if lacking := [f"{role}_{part}" for role in "xy" if (part, role) not in keys]:
                    raise InputError(f"{path} lacks {' and '.join(lacking)}; it holds {some(list(members))}.")
                names = {f"{keys[part, role]} in {path}": members[keys[part, role]] for role in "xy"}
                x, y = (load(where) for where, load in names.items())
                task[part] = checked_split(x, in_memory(y), *names)
            for part, column in itertools.product(task, slices):
                if key := _key_of_slice(members, column, part, is_only_part=len(task) == 1):
                    cells = in_memory(members[key](f"{key} in {path}"))
                    task[part], keys[part, column] = task[part].with_slice(column, cells), key
    except InputError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated, damaged or not NumPy's ({error}).") from error
    return task, [key for key in members if key not in keys.values()]


@contextmanager
def _opened(path: Path, allowance: Allowance) -> Iterator[dict[str, Callable[[str], Any]]]:
    """By name, a function that gives each array. It takes what errors are to call that."""
    if path.is_dir():
        yield {file.stem: partial(_read_npy, file.resolve()) for file in npy_files(path)}
        return
    with ZipFile(path) as archive:
        read = partial(_read_array, archive, allowance=allowance)
        yield {name.removesuffix(".npy"): partial(read, name) for name in archive.namelist()}


def _read_npy(file: Path, where: str) -> Any:
    if not (mapped := np.load(file, "r")).size or not mapped.ndim:
        return np.array(mapped)
    return lazily(partial(_rows_of, file), len(mapped))


def _rows_of(file: Path, chosen: np.ndarray) -> np.ndarray:
    """Mapped anew each time, so that what was read does not stay in memory."""
    mapped = np.load(file, "r")
    return np.asarray(mapped[chosen], mapped.dtype.newbyteorder("="))


def _keys_by_role(keys: Iterable[str], own_part: str) -> dict[tuple[str, str], str]:
    """`x_train`, `train_images` and, in a file of training rows, `x` all have one role. The plainest name wins."""
    ranked = []
    for key in keys:
        words = re.split(r"[-_ ]", key.casefold())
        parts, roles = [PARTS[word] for word in words if word in PARTS], [word for word in words if word in _ROLES]
        if len(roles) == 1 and len(words) == 1 + len(parts) <= 2:
            part = parts[0] if parts else own_part
            ranked.append((not parts, list(_ROLES).index(roles[0]), (part, _ROLES[roles[0]]), key))
    return {role: key for *_, role, key in sorted(ranked, reverse=True)}


def _key_of_slice(keys: Iterable[str], column: str, part: str, is_only_part: bool) -> str | None:
    """`site_test` or `test_site`, or in a file of one part `site`."""
    spellings = [name for name, meant in PARTS.items() if meant == part]
    wanted = [form for name in spellings for form in (f"{column}_{name}", f"{name}_{column}")] + [column] * is_only_part
    return next((key for key in keys if key.casefold() in map(str.casefold, wanted)), None)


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
        array = npy.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
