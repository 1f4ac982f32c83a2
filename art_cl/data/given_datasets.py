"""A torch `Dataset` or a Hugging Face data set, as samples that stay in it until they are needed."""

import io
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data.lazy import lazily
from art_cl.data.readers import some
from art_cl.data.split import Split, objects
from art_cl.errors import InputError


def is_dataset(given: Any) -> bool:
    """Told without importing either library."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(given).__mro__}
    return bool(kinds & {("torch", "Dataset"), ("datasets", "Dataset")})


def split_of(dataset: Any, name: str) -> Split:
    """Numbers, texts, a table, or images that are yet to be read; with the labels as the data set has them."""
    if not (is_dataset(dataset) and hasattr(dataset, "__len__") and len(dataset)):
        raise InputError(f"{name} must be a torch Dataset or a Hugging Face data set that has a length and samples.")
    return _of_hugging_face(dataset, name) if hasattr(dataset, "column_names") else _of_torch(dataset, name)


@dataclass(frozen=True, slots=True)
class _Image:
    """It stands where the path of an image file would. `column` is that of a Hugging Face data set."""

    dataset: Any
    row: int
    column: str | None = None

    def read_bytes(self) -> bytes:
        if self.column:
            cell = self.dataset[self.row][self.column]
            return cell["bytes"] or Path(cell["path"]).read_bytes()
        content = io.BytesIO()
        self.dataset[self.row][0].save(content, "TIFF")  # which packs nothing, and keeps any mode
        return content.getvalue()

    def __str__(self) -> str:
        return f"sample {self.row}"


def _of_torch(dataset: Any, name: str) -> Split:
    if not (isinstance(dataset[0], tuple | list) and len(dataset[0]) >= 2):
        raise InputError(f"Each item of {name} must be a pair of a sample and its label.")
    rows, first = range(len(dataset)), dataset[0][0]
    if not all(np.array_equal(first, dataset[0][0]) for _ in range(8)):
        raise InputError(f"{name} gives other values each time that a sample is read; leave out random transforms.")
    y = np.array([np.asarray(dataset[row][1]) for row in rows])
    if isinstance(first, str):
        return Split(objects(dataset[row][0] for row in rows), y)
    if hasattr(first, "getpixel"):
        return Split(objects(_Image(dataset, row) for row in rows), y)
    return Split(lazily(partial(_numbers, dataset), len(rows)), y)


def _numbers(dataset: Any, rows: np.ndarray) -> np.ndarray:
    return np.stack([np.asarray(dataset[row][0]) for row in rows.tolist()])


def _of_hugging_face(dataset: Any, name: str) -> Split:
    from art_cl.data.readers.parquet_images import named  # pyarrow takes a while to import

    features, dataset = dict(dataset.features), dataset.with_format(None)
    by_name = [column for column in features if column.casefold() in ("label", "labels")]
    labels = by_name or [column for column, kind in features.items() if hasattr(kind, "names")]
    if len(labels) != 1:
        raise InputError(f"{name} needs one column called label, and has {some(list(features))}.")
    y = named(np.array(dataset[labels[0]][:]), getattr(features.pop(labels[0]), "names", []), name)
    for column, kind in features.items():
        if type(kind).__name__ == "Image":
            encoded = dataset.select_columns([column]).cast_column(column, type(kind)(decode=False))
            return Split(objects(_Image(encoded, row, column) for row in range(len(y))), y)
    if len(features) != 1:
        return Split(dataset.select_columns(list(features)).to_pandas(), y)
    (column,) = features
    if isinstance(dataset[0][column], str):
        return Split(objects(dataset[column][:]), y)
    return Split(lazily(partial(_cells, dataset.with_format("numpy", [column]), column), len(y)), y)


def _cells(dataset: Any, column: str, rows: np.ndarray) -> np.ndarray:
    return dataset[rows.tolist()][column]
