"""Result folders: their lock, and the arrays and tables in them."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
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


def as_csv(rows: Sequence[Mapping[str, object]], least: Sequence[str] = ("row",)) -> str:
    """`least` are the headings of a table without rows."""
    text, columns = io.StringIO(), dict.fromkeys(column for row in rows for column in row)
    writer = csv.DictWriter(text, list(columns or least), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _as_text(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run some texts as formulas."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
