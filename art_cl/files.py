"""Reading users' text files, and writing files whole or not at all."""

import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from bs4 import UnicodeDammit
from filelock import FileLock

from art_cl.errors import InputError, WriteError

_DRAFT = re.compile(r"\..+\.[0-9a-f]{32}\.part")
_LOCK = "lock"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write, as on a full disk, into a sentence with the path."""
    try:
        yield
    except OSError as error:
        if isinstance(error, WriteError) or error.errno not in errno.errorcode:
            raise
        raise WriteError(f"{path} cannot be written ({error.strerror}).") from error


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only if the block ends without an error."""
    draft = _draft_of(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def path_and_key(name: str) -> tuple[Path, str | None]:
    """From `PATH`, or from `PATH:KEY` for a part of that file."""
    file, colon, key = name.rpartition(":")
    return (Path(file), key) if colon and not Path(name).exists() and Path(file).exists() else (Path(name), None)


def to_json(content: Any, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"


def write_bytes(path: Path, content: bytes) -> None:
    with written_whole(path) as file:
        file.write(content)


def check_can_make(folder: Path) -> None:
    if os.path.lexists(folder) and not (folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; choose another --out.")
    check_can_write(folder)


def check_can_write(path: Path) -> None:
    parent = next(parent for parent in path.resolve().parents if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{path} cannot be made, as {parent} cannot be written to.")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """A new folder that takes its name only when all its files are there."""
    draft = _draft_of(folder.resolve())
    with writing(folder):
        try:
            draft.mkdir(parents=True)
            with FileLock(draft / _LOCK):
                for name, content in files.items():
                    write_bytes(draft / "content" / name, content)
                (draft / "content").replace(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def remove_abandoned_folders(parent: Path) -> None:
    """Delete what `write_folder` left there when it was killed. A living writer holds its draft's lock."""
    for draft in parent.glob(".*.part"):
        if _DRAFT.fullmatch(draft.name) and draft.is_dir() and not draft.is_symlink():
            with suppress(OSError), FileLock(draft / _LOCK, blocking=False):  # Timeout is an OSError
                shutil.rmtree(draft, ignore_errors=True)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")


def remove_drafts(folder: Path) -> None:
    """Delete what `written_whole` left in a folder when it was killed, and nothing else."""
    for path in folder.glob(".*.part"):
        if _DRAFT.fullmatch(path.name) and path.is_file():
            path.unlink()


class Text(NamedTuple):
    content: str
    encoding: str


def read_text(path: Path, encoding: str | None = None) -> Text:
    """Without `encoding`: the one that a byte-order mark names, else UTF-8 if that is valid, else Windows-1252."""
    try:
        if encoding is not None:
            return Text(path.read_bytes().decode(encoding).removeprefix("\ufeff"), encoding)
        found = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read with --encoding {encoding} ({error}).") from error
    return Text(found.unicode_markup or "", found.original_encoding or "utf-8")
