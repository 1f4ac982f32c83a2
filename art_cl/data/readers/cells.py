"""Numbers as spreadsheets write them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from art_cl.errors import InputError

Column = Any  # an Arrow array, of texts or of numbers

_IGNORED = "[ \xa0\u202f\u2009'\u2019$€£¥]"
_REWRITINGS = {_IGNORED: "", "−": "-", r"^\((.*)\)$": r"-\1", "^true$": "1", "^false$": "0"}
_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-nan", "NULL", "null", "None"]
_FORMS = {
    ".": r"^[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?%?$",
    ",": r"^[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[-+]?\d+)?%?$",
}


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def looks_numeric(column: Column) -> bool:
    """Whether most cells are numbers, so that the others are mistakes and not texts."""
    sample = column.take(np.arange(0, len(column), max(1, len(column) // 50)))
    if _as_they_stand(sample) is not None:
        return True
    plain = _plain(sample)
    return bool(np.mean(_fits(plain, ".") | _fits(plain, ",")) >= 0.5)


def is_gap(column: Column) -> np.ndarray:
    """Marks the cells that are empty, or that pandas would take for missing."""
    if not is_text(column):
        return np.asarray(pc.is_null(column, nan_is_null=True))
    return np.asarray(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(_GAPS, column.type)))


def with_gaps_as_zero(column: Column) -> Column:
    return pc.if_else(is_gap(column), pa.scalar("0" if is_text(column) else 0, column.type), column)


def holds_plain_numbers(column: Column) -> bool:
    """Whether every cell is a number under one decimal mark, with no unit or sign of currency."""
    if not is_text(column):
        return True
    plain = pc.utf8_lower(column)
    return (
        any(_fits(plain[:50], mark).all() and _fits(plain, mark).all() for mark in _FORMS)
        and not _has(plain, "%").any()
    )


def read_numbers(columns: Sequence[Column], place: Callable[[int, int], str]) -> np.ndarray:
    """The cells as float64, shape (rows, columns). `place(column, row)` names a cell in messages."""

    def blame(column: int, row: int, fault: str) -> InputError:
        return InputError(f"{place(column, row)}: {str(columns[column][row])[:30]!r} {fault}.")

    numbers, dressed = np.empty((len(columns), len(columns[0]))), {}
    has_commas = any(is_text(column) and _has(column, ",").any() for column in columns)
    for i, column in enumerate(columns):
        # Beside decimal commas, a point could mark thousands.
        values = None if has_commas and is_text(column) else _as_they_stand(column)
        if values is None:
            dressed[i] = _plain(column)
        else:
            numbers[i] = values
    mark = _decimal_mark(dressed, blame)
    for i, plain in dressed.items():
        digits = pc.replace_substring(plain, "," if mark == "." else ".", "")
        digits = pc.utf8_rtrim(pc.replace_substring(digits, ",", "."), "%")
        numbers[i] = np.asarray(pc.cast(digits, pa.float64())) / np.where(_has(plain, "%"), 100, 1)
        for row in np.flatnonzero(~np.isfinite(numbers[i]))[:1]:
            raise blame(i, row, "is too large")
    return numbers.T


def _decimal_mark(columns: dict[int, Column], blame: Callable[[int, int, str], InputError]) -> str:
    """One serves the whole table, and each cell that fits only one settles it."""
    possible, doubtful = set(_FORMS), None
    for i, plain in columns.items():
        fits = {mark: _fits(plain, mark) for mark in _FORMS}
        for row in np.flatnonzero(~(fits["."] | fits[","]))[:1]:
            raise blame(i, row, "is not a number")
        misfits = {mark: int(np.argmin(fits[mark])) for mark in possible if not fits[mark].all()}
        possible -= misfits.keys()
        if not possible:
            raise blame(i, max(misfits.values()), "has another decimal mark than the cells before it")
        if doubtful is None and (commas := _has(plain, ",")).any():
            doubtful = i, int(np.argmax(commas))
    if len(possible) > 1 and doubtful:
        raise blame(*doubtful, "could have a decimal comma or a thousands comma; save the table without the latter")
    return "." if "." in possible else ","


def _as_they_stand(column: Column) -> np.ndarray | None:
    try:
        values = np.asarray(pc.cast(column, pa.float64(), safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return values if np.isfinite(values).all() else None


def _plain(column: Column) -> Column:
    plain = pc.utf8_lower(pc.cast(column, pa.string()))
    for pattern, replacement in _REWRITINGS.items():
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return plain


def _fits(plain: Column, mark: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(plain, _FORMS[mark]))


def _has(column: Column, sign: str) -> np.ndarray:
    return np.asarray(pc.match_substring(column, sign))
