"""Reading users' text files, and writing files whole or not at all."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from bs4 import UnicodeDammit

from art_cl.errors import InputError, WriteError

_DRAFT = re.compile(r"\..+\.[0-9a-f]{32}\.part")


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
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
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


def write_bytes(path: Path, content: bytes) -> None:
    with written_whole(path) as file:
        file.write(content)


def remove_drafts(folder: Path) -> None:
    """Delete what `written_whole` left in a folder when it was killed, and nothing else."""
    for path in folder.glob(".*.part"):
        if _DRAFT.fullmatch(path.name):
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
