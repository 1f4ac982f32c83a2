"""Result folders: their lock, and the arrays in them."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from art_cl.errors import InputError
from art_cl.files import remove_drafts

EXHIBITS = "exhibits.npz"
Arrays = Mapping[str, np.ndarray]


def packed_arrays(arrays: Arrays) -> bytes:
    content = io.BytesIO()
    np.savez(content, **arrays)  # type: ignore[arg-type]
    return content.getvalue()


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an optional file."""
    if not path.exists():
        return {}
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}).") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of `folder`. The system lifts the lock when its holder dies."""
    lock = FileLock(folder / ".art-cl.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another art-cl command is writing to {folder}; wait, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"{folder} cannot be used as a folder for results ({error.strerror}).") from error
    try:
        remove_drafts(folder)
        yield
    finally:
        lock.release()
