"""Tables with one row for each image file: slices in `metadata.csv`, and stored predictions."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from art_cl.data.limits import Allowance
from art_cl.data.readers import RawTask, Reading
from art_cl.data.readers.folders import entries, is_table
from art_cl.data.readers.grid import Grid, MissingColumn, as_texts, fold, read_grid
from art_cl.errors import InputError

FILE_HEADINGS = ("file name", "filename", "file", "path", "image path", "image")


def with_metadata(task: RawTask, folders: Mapping[str, Path], reading: Reading) -> RawTask:
    """With the slices of the part that judges, from a table called `metadata` in its folder or the one above."""
    part = next(part for part in ("test", "validation", "train") if part in task)
    places = (folders[part], folders[part].resolve().parent)
    found = (file for place in places for file in entries(place) if is_table(file) and fold(file.stem) == "metadata")
    if (path := next(found, None)) is None:
        raise InputError(f"--slice needs a metadata.csv in or beside {folders[part]}, with a file_name column.")
    try:
        grid = read_grid(path, FILE_HEADINGS, reading.encoding, Allowance())
    except MissingColumn:
        raise InputError(f"{path} has no file_name column, to say which image each row is about.") from None
    rows = rows_of_files(grid, task[part].ids.tolist())
    metadata = {name: np.asarray(grid.columns[grid.find(name)])[rows] for name in reading.slice}
    return task | {part: replace(task[part], metadata=metadata)}


def rows_of_files(grid: Grid, files: Sequence[str]) -> np.ndarray:
    """Each file's row. The table may give a whole path, or any end of it that is the end of no other."""
    heading = next((name for name in FILE_HEADINGS if name in map(fold, grid.header)), None)
    if heading is None:
        raise InputError(f"{grid.path} has no file_name column, to say which image each row is about.")
    named = [_steps(cell) for cell in as_texts(grid.filled(grid.find(heading))).to_pylist()]
    by_end: dict[tuple[str, ...], list[int]] = {}
    for row, steps in enumerate(named):
        for start in range(len(steps)):
            by_end.setdefault(steps[start:], []).append(row)
    claimed: dict[int, str] = {}
    for file in files:
        steps = _steps(file)
        rows = next((by_end[steps[start:]] for start in range(len(steps)) if steps[start:] in by_end), [])
        if len(rows) != 1:
            raise InputError(f"{grid.path} has {len(rows) or 'no'} rows for {file}.")
        if rows[0] in claimed:
            raise InputError(f"{grid.place(rows[0])} fits both {claimed[rows[0]]} and {file}; give folders too.")
        claimed[rows[0]] = file
    return np.array(list(claimed))


def _steps(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/").casefold()).parts
