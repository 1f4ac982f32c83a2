"""Images in a Parquet file, as Hugging Face's data sets store them. They are read a row group at a time."""

import json
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from art_cl.data.readers import Reading, some
from art_cl.data.split import Split, objects
from art_cl.errors import InputError

_READING = threading.Lock()  # or each decoding thread would read the same row group


@dataclass(frozen=True, slots=True)
class ParquetImage:
    """It stands where the path of an image file would. `version` is the file's time of change."""

    file: Path
    version: int
    column: str
    group: int
    row_in_group: int
    row: int

    def read_bytes(self) -> bytes:
        with _READING:
            cell = _row_group(self.file, self.version, self.column, self.group)[self.row_in_group].as_py()
        if not (content := cell["bytes"] if isinstance(cell, dict) else cell):
            raise InputError(f"{self} holds no image.")
        return content

    def __str__(self) -> str:
        return f"{self.file}, row {self.row + 1}"


def image_column(path: Path) -> str | None:
    """The first column of encoded files, if the file can be read and has one."""
    try:
        return next((field.name for field in parquet.read_schema(path) if _holds_files(field.type)), None)
    except (OSError, pa.ArrowException):
        return None


def listed_in(path: Path, reading: Reading) -> Split:
    """Its images, unread, with their labels and the slices that it has columns for."""
    column, version = str(image_column(path)), path.stat().st_mtime_ns
    with parquet.ParquetFile(path) as file:
        headings = {name.casefold(): name for name in file.schema_arrow.names}
        wanted = [reading.label_column] if reading.label_column else ["label", "labels"]
        if not (label := next((headings[name.casefold()] for name in wanted if name.casefold() in headings), None)):
            raise InputError(
                f"{path} has no column {wanted[0]!r}, only {some([*headings.values()])}; see --label-column."
            )
        slices = {name: headings[name.casefold()] for name in reading.slice if name.casefold() in headings}
        table = file.read(list(dict.fromkeys([label, *slices.values()])))
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        names = _class_names(file.schema_arrow, label)
    places = ((group, row) for group, size in enumerate(sizes) for row in range(size))
    images = objects(ParquetImage(path, version, column, *place, row) for row, place in enumerate(places))
    metadata = {name: table[heading].to_numpy() for name, heading in slices.items()}
    return Split(
        images, named(table[label].to_numpy(), names, str(path)), np.array(images.tolist(), dtype=str), metadata
    )


def named(labels: np.ndarray, names: list[str], where: str) -> np.ndarray:
    """Hugging Face stores a class as its place among `names`, and −1 where a sample has none."""
    if names and not np.isin(labels, np.arange(len(names))).all():
        raise InputError(f"{where} has samples without a label.")
    return np.array(names)[labels] if names else labels


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _class_names(schema: Any, label: str) -> list[str]:
    stated = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return stated.get("info", {}).get("features", {}).get(label, {}).get("names", [])


@lru_cache(maxsize=4)
def _row_group(file: Path, version: int, column: str, group: int) -> Any:
    with parquet.ParquetFile(file) as opened:
        return opened.read_row_group(group, [column])[column]
