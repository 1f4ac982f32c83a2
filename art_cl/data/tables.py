"""CSV tables of numbers or texts, as spreadsheets and people save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from art_cl.data.cells import looks_numeric, read_numbers
from art_cl.data.limits import MAX_TABLE_BYTES
from art_cl.data.npz import Part
from art_cl.errors import InputError
from art_cl.files import read_text

LABEL_NAMES = ("label", "labels", "class", "target", "y")
_SEPARATORS = ",;\t|"
_ROW_NUMBERS = re.compile(r"|id|index|unnamed: ?\d+")
_HEAD_ROWS = 50

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class _Table:
    path: Path
    header: list[str]
    lines: list[int]
    rows: list[list[str]]

    def column(self, index: int) -> list[str]:
        cells = [row[index] for row in self.rows]
        if "" in cells:
            raise InputError(
                f"{self.path}, line {self.lines[cells.index('')]}: the cell under {self.header[index]!r} is empty."
            )
        return cells

    def find(self, name: str) -> int:
        found = [i for i, heading in enumerate(self.header) if _fold(heading) == _fold(name)]
        if len(found) != 1:
            raise InputError(f"{self.path} has {len(found) or 'no'} columns called {name!r}: {_some(self.header)}.")
        return found[0]


def read_table(
    path: Path, label_column: str | None, columns: Sequence[str] = ()
) -> tuple[Part, Part | None, tuple[str, ...]]:
    """Raw training rows and labels; test ones if a `split` column marks any; and notes on columns left out."""
    table, label = _parse(path, label_column)
    names = [_fold(heading) for heading in table.header]
    split = names.index("split") if "split" in names else None
    if columns:
        chosen, numbering = [table.find(name) for name in columns], []
        if label in chosen:
            raise InputError(f"The label column {table.header[label]!r} cannot also be a feature.")
    else:
        filled = [i for i in range(len(names)) if i not in (label, split) and any(row[i] for row in table.rows)]
        numbering = [i for i in filled if _ROW_NUMBERS.fullmatch(names[i])]  # they give away labels that are sorted
        chosen = [i for i in filled if i not in numbering]
    x, y = _features(table, chosen, were_named=bool(columns)), np.array(table.column(label), dtype=object)
    notes = tuple(f"The column {table.header[i]!r} was taken for row numbers and left out." for i in numbering)
    if split is None:
        return (x, y), None, notes
    marks = np.array([mark.casefold() for mark in table.column(split)], dtype=object)
    if set(marks) != {"train", "test"}:
        raise InputError(
            f"The split column of {path} must mark rows as train or test, not {_some(sorted(set(marks)))}."
        )
    return (x[marks == "train"], y[marks == "train"]), (x[marks == "test"], y[marks == "test"]), notes


def _features(table: _Table, chosen: list[int], were_named: bool) -> np.ndarray:
    if not chosen:
        raise InputError(f"{table.path} has no column besides the label.")
    cells = [table.column(i) for i in chosen]
    numeric = [looks_numeric(column) for column in cells]
    if not any(numeric):
        if len(chosen) > 1 and not were_named:  # a column of remarks could give away the label
            headings = _some([table.header[i] for i in chosen])
            raise InputError(f"{table.path} has several columns of text ({headings}); choose with --columns.")
        return np.array([" ".join(parts) for parts in zip(*cells, strict=True)], dtype=object)
    if not all(numeric):
        text, number = (table.header[chosen[numeric.index(kind)]] for kind in (False, True))
        raise InputError(
            f"{table.path} mixes text ({text!r}) and numbers ({number!r}); choose the features with --columns."
        )
    return read_numbers(
        cells, lambda column, row: f"{table.path}, line {table.lines[row]}, under {table.header[chosen[column]]!r}"
    )


def _parse(path: Path, label_column: str | None) -> tuple[_Table, int]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path} is larger than the limit for tables, {MAX_TABLE_BYTES >> 20} MiB; save it as .npz."
            )
        text = unicodedata.normalize("NFC", read_text(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    wanted = LABEL_NAMES if label_column is None else (_fold(label_column),)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, header_line = _find_header(path, text, wanted)
    try:
        (_, header), *body = (line for line in _lines(text, separator, strict=True) if line[0] >= header_line)
    except csv.Error as error:
        raise InputError(f"{path} has a stray or unclosed quote ({error}).") from error
    folded = [_fold(heading) for heading in header]
    body = [(number, row) for number, row in body if _fold(row[0]) != folded[0] or [*map(_fold, row)] != folded]
    for number, row in body:
        if any(row[len(header) :]):
            raise InputError(f"{path}, line {number}: there are {len(row)} cells under {len(header)} headings.")
        row += [""] * (len(header) - len(row))
    if not body:
        raise InputError(f"{path} has no rows under its header.")
    table = _Table(path, header, [number for number, _ in body], [row for _, row in body])
    present = [name for name in wanted if name in folded]
    if len(present) > 1 and present[0] != "label" and present[1:] != ["y"]:
        raise InputError(f"{path} has the columns {' and '.join(present)}; name the label with --label-column.")
    return table, table.find(present[0])


def _find_header(path: Path, text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """The separator and line at which a row names the label column, and has the most headings."""
    heads = {separator: list(islice(_lines(text, separator), _HEAD_ROWS)) for separator in _SEPARATORS}
    filled = [
        (sum(map(bool, row)), -number, separator, row) for separator, head in heads.items() for number, row in head
    ]
    naming = [entry for entry in filled if entry[0] > 1 and any(_fold(cell) in wanted for cell in entry[3])]
    if naming:
        # A title or a text cell may name the label too, but then the table is not as wide as that row.
        usual = {key: Counter(len(row) for _, row in head).most_common(1)[0][0] for key, head in heads.items() if head}
        _, line, separator, _ = max(
            naming, key=lambda entry: (usual[entry[2]] > 1, entry[0] >= usual[entry[2]] / 2, entry[1])
        )
        return separator, -line
    if not filled:
        raise InputError(f"{path} is empty, or is not a text file.")
    found = _some(max(filled)[3])
    raise InputError(
        f"{path} has no label column called {' or '.join(wanted)}, only {found}; name it with --label-column."
    )


def _lines(text: str, separator: str, strict: bool = False) -> Iterator[Line]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _fold(heading: str) -> str:
    return " ".join(heading.strip("\ufeff").casefold().replace("_", " ").split())


def _some(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:8]) + (", ..." if len(names) > 8 else "")
