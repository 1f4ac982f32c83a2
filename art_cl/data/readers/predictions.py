"""A model's stored predictions: a table or a .npy file, with one row for each test sample."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from art_cl.data.limits import Allowance
from art_cl.data.readers.cells import holds_plain_numbers
from art_cl.data.readers.grid import Grid, MissingColumn, as_texts, fold, read_grid
from art_cl.data.readers.metadata import FILE_HEADINGS, rows_of_files
from art_cl.data.readers.tables import numbers_in
from art_cl.data.split import Split
from art_cl.errors import InputError

_ANSWERS = ("prediction", "predictions", "predicted", "pred", "y pred", "predicted label", "answer", "output")
_SCORES = ("", "p ", "prob ", "proba ", "probability ", "score ", "logit ")
_SINGLE = ("probability", "proba", "logit", "score", "label")


def read_predictions(
    path: Path, column: str | None, test: Split, classes: Sequence[str], encoding: str | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Labels or scores in the order of `test`, and the class of each score where the headings say."""
    if path.suffix.casefold() == ".npy":
        try:
            return np.load(path, allow_pickle=False), ()
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} is damaged, or holds Python objects, which are never loaded.") from error
    by_class = [prefix + fold(name) for prefix in _SCORES for name in classes]
    try:
        grid = read_grid(path, [fold(column)] if column else [*_ANSWERS, *by_class, *_SINGLE], encoding, Allowance())
    except MissingColumn:
        wanted = repr(column) if column else "'prediction', and none for each class; write FILE:COLUMN"
        raise InputError(f"{path} has no column called {wanted}.") from None
    rows, headings = _rows_of(grid, test), list(map(fold, grid.header))
    if not column and not set(_ANSWERS) & set(headings):
        for prefix in _SCORES:
            names = [name for name in classes if prefix + fold(name) in headings]
            if prefix and names:  # classes that no test sample has are told by their prefix
                names = [re.sub(r"^\w+?[ _]", "", one) for one in grid.header if fold(one).startswith(prefix)]
            if len(names) > 1:
                scores = numbers_in(grid, [grid.find(prefix + name) for name in names], with_gaps=False)
                return np.stack(list(scores.values()), axis=1)[rows], tuple(names)
    return _single_column(grid, column or _only_candidate(grid))[rows], ()


def _only_candidate(grid: Grid) -> str:
    """`label` may hold the true labels, and `score` a feature, so they count only in a table of nothing else."""
    headings = [fold(one) for one in grid.header if one]
    present = [name for name in (*_ANSWERS, *_SINGLE) if name in headings]
    if not present or (present[0] in _SINGLE and set(headings) - {present[0], "id", *FILE_HEADINGS}):
        raise InputError(f"{grid.path} has no column called 'prediction'; name the one that is meant, as FILE:COLUMN.")
    return present[0]


def _single_column(grid: Grid, heading: str) -> np.ndarray:
    place = grid.find(heading)
    cells = grid.filled(place)
    return numbers_in(grid, [place], with_gaps=False)[place] if holds_plain_numbers(cells) else np.asarray(cells)


def _rows_of(grid: Grid, test: Split) -> np.ndarray:
    """By file name for images, by an `id` column where both tables have one, and otherwise in order."""
    count, own = len(grid.columns[0]), list(map(fold, grid.header))
    if test.are_files:
        return rows_of_files(grid, test.ids.tolist())
    if test.ids.dtype == object and "id" in own:
        rows = {cell: row for row, cell in enumerate(as_texts(grid.filled(grid.find("id"))).to_pylist())}
        wanted = test.ids.tolist()
        if len(rows) < count:
            raise InputError(f"The id column of {grid.path} names a sample twice.")
        if lacking := [one for one in wanted if one not in rows]:
            raise InputError(f"{grid.path} has no prediction for the id {lacking[0]!r}.")
        return np.array([rows[one] for one in wanted])
    if count != len(test):
        raise InputError(f"{grid.path} holds {count:,} predictions, but there are {len(test):,} test samples.")
    return np.arange(count)
