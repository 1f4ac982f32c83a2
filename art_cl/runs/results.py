"""Result folders, and what every result records about the machine."""

import json
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from art_cl.errors import InputError
from art_cl.files import written_whole

FORMAT = 1
RESULT, EXHIBITS = "result.json", "exhibits.npz"
_PACKAGES = (
    "art-cl",
    "adversarial-robustness-toolbox",
    "torch",
    "numpy",
    "scipy",
    "scikit-learn",
    "numba",
    "cvxpy",
    "continuum",
)

Result = dict[str, Any]
Arrays = Mapping[str, np.ndarray]


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


def to_json(content: Any, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as file:
        file.write(text.encode())


def write_arrays(path: Path, arrays: Arrays) -> None:
    with written_whole(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an optional file."""
    if not path.exists():
        return {}
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}).") from error


def read_result(folder: Path) -> Result:
    path = folder / RESULT
    try:
        result = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} holds no readable {RESULT} from attack, certify or study.") from error
    if not isinstance(result, dict) or result.get("format") != FORMAT or "kind" not in result:
        raise InputError(f"{path} is not an art-cl result in format {FORMAT}.")
    return result


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of `folder`. The system lifts the lock when its holder dies."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"Another art-cl command is writing to {folder}; wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(f"{folder} cannot be used as a folder for results ({error.strerror}).") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def fresh_folder(folder: Path | None, reserved: tuple[str, ...]) -> Iterator[None]:
    """Hold `folder` for one run that will write `RESULT` and the `reserved` names, unless any of them is there."""
    if folder is None:
        yield
        return
    with locked(folder):
        for name in (RESULT, *reserved):
            if os.path.lexists(folder / name):
                raise InputError(f"{folder} already holds another run's {name}; choose another --out, or remove it.")
        yield
