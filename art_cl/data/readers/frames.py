"""A table as `pandas.read_csv` would give it, for a model that has its own way with categories and gaps."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from art_cl.data.limits import Allowance
from art_cl.data.readers import Read, Reading
from art_cl.data.readers.cells import Column, holds_plain_numbers, is_gap, looks_numeric, with_gaps_as_zero
from art_cl.data.readers.grid import as_cells, as_texts, fold
from art_cl.data.readers.tables import LabelledTable, joined, numbers_in
from art_cl.data.split import Split, objects

_TRUTHS = {"true": True, "false": False}


def read_frames(files: dict[str, Path], reading: Reading) -> Read:
    """One task, from its files by part. Samples go by an `id` column, or else by their rows, counting from 0."""
    allowance = Allowance()
    tables = {part: LabelledTable(path, reading, allowance, trims=False) for part, path in files.items()}
    task = joined(tables, _samples)
    first = next(iter(tables.values()))
    return Read([task], [f"Read as {first.grid.form}. Label: {first.label!r}."])


def why_texts(frame: pd.DataFrame) -> Iterator[str]:
    """For each column of text that is mostly numbers, the cell that makes it text."""
    for heading, column in frame.select_dtypes(exclude=["number", "bool", "datetime", "category"]).items():
        cells = column.dropna().astype(str)
        is_number = cells.str.fullmatch(r"\s*[-+]?[\d.,]+\s*", flags=re.ASCII)
        if len(cells) and (is_number.mean() > 0.5 or looks_numeric(pa.array(cells.tolist()))) and not is_number.all():
            yield f"the column {heading!r} is text, as it holds {cells[~is_number].iloc[0][:30]!r}"


def trimmed(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the spaces around its texts."""
    frame = frame.copy()
    for place, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(place, column.str.strip())
    return frame


def _samples(table: LabelledTable) -> Split:
    grid, samples = table.grid, Split(_frame(table), table.y, metadata=table.metadata)
    if "id" not in map(fold, grid.header):
        return samples
    return replace(samples, ids=objects(as_texts(grid.columns[grid.find("id")]).to_pylist()))


def _frame(table: LabelledTable) -> pd.DataFrame:
    grid = table.grid
    if grid.path.suffix.casefold() == ".parquet":  # it states its own types
        stored = pd.read_parquet(grid.path).reset_index(drop=True)
        return stored[[grid.header[i] for i in table.features if grid.header[i] in stored]]
    chosen = [i for i in table.features if grid.header[i]]
    numeric = [i for i in chosen if holds_plain_numbers(with_gaps_as_zero(as_cells(grid.columns[i])))]
    numbers = numbers_in(grid, numeric, with_gaps=True)
    columns = {i: _whole_if_it_is(numbers[i]) if i in numbers else _texts(grid.columns[i]) for i in chosen}
    return pd.DataFrame(columns, range(len(table.y))).set_axis([grid.header[i] for i in chosen], axis=1)


def _whole_if_it_is(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.int64) if ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)).all() else numbers


def _texts(column: Column) -> Any:
    texts = column.to_pandas().mask(is_gap(column))
    words = texts.dropna().unique()
    are_truths = len(words) <= 2 * len(_TRUTHS) and all(word.strip().lower() in _TRUTHS for word in words)
    return texts.str.strip().str.lower().map(_TRUTHS) if are_truths else texts
