"""One table file as columns under a header, wherever in the file that stands."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet
from python_calamine import CalamineError

from art_cl.data.limits import MAX_TABLE_BYTES, Allowance
from art_cl.data.readers import some
from art_cl.data.readers.cells import Column, is_text
from art_cl.data.readers.folders import WORKBOOK_SUFFIXES
from art_cl.errors import InputError
from art_cl.files import read_text

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50
_CELLS_AT_ONCE = 250_000

Head = list[list[str]]


class MissingColumn(InputError):
    """No row of the file names the column that was sought."""


@dataclass(frozen=True)
class Grid:
    """`form` says how the file was read, and `place(row)` where a row stands in it."""

    path: Path
    form: str
    header: list[str]
    columns: list[Column]
    place: Callable[[int], str]
    separator: str = ""

    def find(self, name: str) -> int:
        found = [i for i, heading in enumerate(self.header) if fold(heading) == fold(name)]
        if len(found) != 1:
            raise InputError(f"{self.path} has {len(found) or 'no'} columns called {name!r}: {some(self.header)}.")
        return found[0]

    def filled(self, index: int) -> Column:
        for row in np.flatnonzero(is_empty(self.columns[index]))[:1]:
            raise InputError(f"{self.place(row)}: the cell under {self.header[index]!r} is empty.")
        return self.columns[index]


def fold(heading: str) -> str:
    return " ".join(unicodedata.normalize("NFC", heading).strip("\ufeff").casefold().replace("_", " ").split())


def is_empty(column: Column) -> np.ndarray:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "") if is_text(column) else pc.is_null(column))


def as_cells(column: Column) -> Column:
    return column if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) else as_texts(column)


def read_grid(
    path: Path, labels: Sequence[str], encoding: str | None, allowance: Allowance, trims: bool = True
) -> Grid:
    """The header is the row that names one of `labels`. Unless it `trims`, a text cell keeps the spaces around it."""
    suffix = path.suffix.casefold()
    try:
        if suffix == ".parquet":
            return _read_parquet(path, labels, allowance)
        if _unpacked_size(path) > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit for tables, {MAX_TABLE_BYTES >> 20} MiB; use Parquet.")
        is_workbook = suffix in WORKBOOK_SUFFIXES
        grid = _read_workbook(path, labels, trims) if is_workbook else _read_csv(path, labels, encoding, trims)
    except (OSError, pa.ArrowException, CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a table ({error}).") from error
    allowance.spend(len(grid.columns) * len(grid.columns[0]), str(path))
    return grid


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _read_parquet(path: Path, labels: Sequence[str], allowance: Allowance) -> Grid:
    with parquet.ParquetFile(path) as file:
        allowance.spend(file.metadata.num_rows * file.metadata.num_columns, str(path))
        table = file.read()
    _find_header(path, {"": [table.column_names]}, labels)
    if not table.num_rows:
        raise InputError(f"{path} has no rows under its header.")
    columns = list(map(as_cells, table.columns))
    return Grid(path, "Parquet", table.column_names, columns, lambda row: f"{path}, row {row + 1}")


def _read_workbook(path: Path, labels: Sequence[str], trims: bool) -> Grid:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine")
    heads = {name: sheet.head(_HEAD_ROWS).to_numpy().tolist() for name, sheet in sheets.items() if len(sheet)}
    name, header_row = _find_header(path, heads, labels)
    others = [other for other in heads if other != name]
    form = f"its sheet {name!r}" + (f", without {some(others)}" if others else "")
    columns = [as_texts(pa.array(cells.tolist()), trims) for _, cells in sheets[name][header_row + 1 :].items()]
    return _tidied(path, form, heads[name][header_row], columns, lambda row: f"{path}, row {header_row + row + 2}")


def _read_csv(path: Path, labels: Sequence[str], encoding: str | None, trims: bool) -> Grid:
    text, encoding = read_text(path, encoding)
    if "\0" in text:
        raise InputError(f"{path} is not text in {encoding}; if it is a table, give its --encoding.")
    content = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").encode()
    del text
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    heads = {separator: list(islice(_csv_reader(content, separator), _HEAD_ROWS)) for separator in _SEPARATORS}
    separator, header_row = _find_header(path, heads, labels)
    header = heads[separator][header_row]

    def place(row: int) -> str:
        reader = _csv_reader(content, separator)
        sum(1 for _ in islice(reader, header_row + 1 + row))  # a cell may span lines
        return f"{path}, line {reader.line_num + 1}"

    width = 1 + max(map(len, heads[separator][header_row:]))  # one spare, to catch a cell too many
    try:
        columns = _parse(content, separator, header_row + 1, width, trims)
    except pd.errors.ParserError as error:
        if long := re.search(r"line (\d+), saw (\d+)", str(error)):
            where = place(int(long[1]) - header_row - 2)
            raise InputError(f"{where}: there are {long[2]} cells under {len(header)} headings.") from error
        row = re.search(r"row (\d+)", str(error))
        raise InputError(f"{place(int(row[1]) - header_row - 1) if row else path} has an unclosed quote.") from error
    return _tidied(path, encoding, header, columns, place, separator)


def _csv_reader(content: bytes, separator: str) -> Any:
    return csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8"), delimiter=separator, skipinitialspace=True)


def _parse(content: bytes, separator: str, skipped: int, width: int, trims: bool) -> list[Column]:
    """In blocks, since a cell takes several times more memory as a Python string than it does in Arrow."""
    skips_spaces = trims or f'{separator} "'.encode() in content  # a quote must open its cell
    options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": skips_spaces}
    shape = {"header": None, "names": range(width), "index_col": False, "skiprows": skipped, "low_memory": False}
    pieces: list[list[Column]] = [[] for _ in range(width)]
    for block in pd.read_csv(
        io.BytesIO(content), sep=separator, chunksize=1 + _CELLS_AT_ONCE // width, **options, **shape
    ):
        cells = as_texts(pa.array(block.to_numpy().ravel("F"), pa.string()), trims)
        for i, column in enumerate(pieces):
            column.append(cells.slice(i * len(block), len(block)))
    return [pa.chunked_array(column, pa.string()).combine_chunks() for column in pieces]


def as_texts(column: Column, trims: bool = True) -> Column:
    texts = pc.fill_null(pc.cast(column, pa.string()), "")
    return pc.utf8_trim_whitespace(texts) if trims else texts


def _tidied(
    path: Path, form: str, header: list[str], columns: list[Column], place: Callable[[int], str], separator: str = ""
) -> Grid:
    """Without empty rows, and without copies of the header, which joined files have."""
    header = [heading.strip() for heading in header]
    for spare in columns[len(header) :]:
        for row in np.flatnonzero(~is_empty(spare))[:1]:
            raise InputError(f"{place(row)}: there are more cells than the {len(header)} headings.")
    columns = columns[: len(header)]
    dropped = np.logical_and.reduce([is_empty(column) for column in columns])
    named = next(i for i in reversed(range(len(header))) if header[i])
    for row in np.flatnonzero(pc.match_substring(columns[named], header[named], ignore_case=True)):
        dropped[row] |= all(fold(str(column[row])) == fold(name) for column, name in zip(columns, header, strict=True))
    rows = np.flatnonzero(~dropped)
    if not len(rows):
        raise InputError(f"{path} has no rows under its header.")
    kept = [column.take(rows) for column in columns] if dropped.any() else columns
    return Grid(path, form, header, kept, lambda row: place(int(rows[row])), separator)


def _find_header(path: Path, heads: dict[str, Head], labels: Sequence[str]) -> tuple[str, int]:
    """Of several ways to read a file's first rows, the one and the row that name the label over most columns."""
    candidates, widest = [], list[str]()
    for order, (way, head) in enumerate(heads.items()):
        filled = {number: row for number, row in enumerate(head) if any(map(str.strip, row))}
        widths = Counter(map(len, filled.values()))
        for number, row in filled.items():
            headings = [cell.strip() for cell in row if cell.strip()]
            widest = max(widest, headings, key=len)
            if (len(headings) > 1 or len(row) == max(widths) <= 2) and any(
                fold(heading) in labels for heading in headings
            ):
                # A title or a text cell may name the label too, but then the table is not as wide as that row.
                usual = widths.most_common(1)[0][0]
                candidates.append((len(headings) > 1, usual > 1, len(headings) >= usual / 2, -number, -order, way))
    if candidates:
        *_, minus_number, _, way = max(candidates)
        return way, -minus_number
    if not widest:
        raise InputError(f"{path} is empty.")
    raise MissingColumn(
        f"{path} has no label column called {' or '.join(labels)}, only {some(widest)}; name it with --label-column."
    )
