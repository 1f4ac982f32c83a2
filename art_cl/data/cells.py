"""Numbers as spreadsheets write them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from art_cl.errors import InputError

_PLAIN = str.maketrans({"−": "-", **dict.fromkeys(" \xa0\u202f\u2009'\u2019$€£")})
_WORDS = {"true": "1", "false": "0"}
_DECIMAL_MARKS = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d+|(?=\.\d))(\.\d*)?(e[-+]?\d+)?%?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+|(?=,\d))(,\d*)?(e[-+]?\d+)?%?"),
}


def looks_numeric(column: Sequence[str]) -> bool:
    """Whether most cells are numbers, so that the others are mistakes and not texts."""
    sample = column[:: max(1, len(column) // 50)]
    return 2 * sum(any(form.fullmatch(_plain(cell)) for form in _DECIMAL_MARKS.values()) for cell in sample) >= len(
        sample
    )


def read_numbers(columns: Sequence[Sequence[str]], place: Callable[[int, int], str]) -> np.ndarray:
    """The cells as float64, shape (rows, columns). `place(column, row)` names a cell in messages."""
    plain = [{cell: _plain(cell) for cell in dict.fromkeys(column)} for column in columns]

    def blame(column: int, cell: str, fault: str) -> InputError:
        return InputError(f"{place(column, columns[column].index(cell))}: {cell[:30]!r} {fault}.")

    # One decimal mark serves the whole table; each cell that fits only one settles it.
    possible, doubtful = set(_DECIMAL_MARKS), None
    for i, column in enumerate(plain):
        for cell, text in column.items():
            if not text.isdecimal():
                fitting = {mark for mark, form in _DECIMAL_MARKS.items() if form.fullmatch(text)}
                if not fitting & possible:
                    raise blame(
                        i, cell, "has another decimal mark than the cells before it" if fitting else "is not a number"
                    )
                possible &= fitting
                doubtful = doubtful or ((i, cell) if "," in text else None)
    if len(possible) > 1 and doubtful:
        raise blame(*doubtful, "could have a decimal comma or a thousands comma; save the table without the latter")
    mark = "." if "." in possible else ","
    values = [{cell: _value(text, mark) for cell, text in column.items()} for column in plain]
    numbers = np.array([[value[cell] for cell in column] for value, column in zip(values, columns, strict=True)]).T
    for row, i in np.argwhere(~np.isfinite(numbers))[:1]:
        raise blame(i, columns[i][row], "is too large")
    return np.ascontiguousarray(numbers)


def _plain(cell: str) -> str:
    text = cell.translate(_PLAIN).casefold()
    return f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else _WORDS.get(text, text)


def _value(text: str, mark: str) -> float:
    number = float(text.removesuffix("%").replace("," if mark == "." else ".", "").replace(",", "."))
    return number / 100 if text.endswith("%") else number
