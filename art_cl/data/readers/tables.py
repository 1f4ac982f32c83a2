"""Tasks in tables: which column is the label, which are features, and which rows are for testing."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from art_cl.data.encoding import TableEncoder, is_category
from art_cl.data.labels import index_labels
from art_cl.data.leaks import label_copies, numbers_rows
from art_cl.data.limits import Allowance
from art_cl.data.readers import PARTS, RawTask, Read, Reading, some
from art_cl.data.readers.cells import Column, is_gap, looks_numeric, read_numbers, with_gaps_as_zero
from art_cl.data.readers.folders import Layout
from art_cl.data.readers.grid import Grid, as_cells, as_texts, fold, is_empty, read_grid
from art_cl.data.split import Split
from art_cl.errors import InputError

LABEL_NAMES = ("label", "labels", "class", "target", "y")
_NAMES_OF_ROW_NUMBERS = re.compile(r"|id|index|unnamed: ?\d+|index level \d+")


def read_tables(layout: Layout, reading: Reading) -> Read:
    allowance = Allowance()
    tasks = [{part: _Table(path, reading, allowance) for part, path in task.items()} for task in layout.tasks.values()]
    tables = [table for task in tasks for table in task.values()]
    first = tables[0]
    for table in tables:
        if odd := table.cells.keys() ^ first.cells.keys():
            raise InputError(f"{table.grid.path} and {first.grid.path} differ in the columns {some(sorted(odd))}.")
    deciding = tasks[0].values() if reading.by_first_task else tables
    numbering = [] if reading.columns else [key for key in first.cells if all(t.numbers_rows(key) for t in deciding)]
    features = [key for key in first.cells if key not in numbering]
    encoder = _encoder(tables, features, reading)
    notes = _check_features(tables, features, were_named=bool(reading.columns), encodes=encoder is not None)
    headings = [first.headings[key] for key in features]
    forms = " and ".join(dict.fromkeys(table.grid.form for table in tables))
    notes.insert(0, f"Read as {forms}. Label: {first.label!r}. Features: {some(headings, most=12)}.")
    if numbering:
        notes.append(f"Left out as row numbers: {some([first.headings[key] or 'no heading' for key in numbering])}.")
    if first.unused:
        notes.append(f"Columns left out: {some(first.unused)}.")
    if encoder:
        encoded = [name for name, plan in zip(headings, encoder.columns, strict=True) if plan.get("gaps", True)]
        notes.append(f"Encoded, and left alone by attacks: {some(encoded)}.")
    rows = [joined(task, lambda table: table.samples(features, encoder)) for task in tasks]
    for task, own in zip(tasks, rows, strict=True):
        if "train" not in own:
            raise InputError(f"The split column of {task['train'].grid.path} marks no row as train.")
    return Read(rows, notes, tuple(headings), encoder)


class LabelledTable:
    """One file. `features` holds the places of the columns that a model could take, and `metadata` the slices."""

    def __init__(self, path: Path, reading: Reading, allowance: Allowance, trims: bool = True) -> None:
        labels = LABEL_NAMES if reading.label_column is None else (fold(reading.label_column),)
        grid = self.grid = read_grid(path, labels, reading.encoding, allowance, trims)
        folded = [fold(heading) for heading in grid.header]
        label = grid.find(_label_heading(path, [name for name in labels if name in folded]))
        self.label = grid.header[label]
        _check_no_rows_are_swallowed(grid, label)
        self.y = np.asarray(as_cells(grid.filled(label)))
        self.metadata = {name: np.asarray(grid.columns[grid.find(name)]) for name in reading.slice}
        self._split = folded.index("split") if "split" in folded and folded[label] != "split" else None
        self.others = [i for i in range(len(folded)) if i not in (label, self._split)]
        named = list(dict.fromkeys(map(grid.find, reading.columns)))
        if label in named:
            raise InputError(f"The label column {self.label!r} cannot also be a feature.")
        self.features = named or self.others

    @cached_property
    def parts(self) -> dict[str, np.ndarray] | None:
        """The rows of each part, if a `split` column marks them."""
        if self._split is None:
            return None
        marks = np.asarray(pc.utf8_lower(as_texts(self.grid.filled(self._split))))
        names, which = np.unique(marks, return_inverse=True)
        if not set(names) <= PARTS.keys():
            raise InputError(f"The split column of {self.grid.path} must say train, val or test, not {some([*names])}.")
        parts = np.array([PARTS[name] for name in names])[which]
        return {part: np.flatnonzero(parts == part) for part in np.unique(parts).tolist()}


class _Table(LabelledTable):
    """`cells` holds each column that could be a feature, by its folded heading."""

    def __init__(self, path: Path, reading: Reading, allowance: Allowance) -> None:
        super().__init__(path, reading, allowance)
        grid, chosen = self.grid, self.features
        if not reading.columns:
            slices = [i for i in map(grid.find, reading.slice) if not _are_numbers(grid.columns[i])]
            chosen = [i for i in chosen if i not in slices and not is_empty(grid.columns[i]).all()]
        self.unused = [grid.header[i] for i in sorted(set(self.others) - set(chosen)) if grid.header[i]]
        keys = _distinct([fold(grid.header[i]) for i in chosen])
        self.places = dict(zip(keys, chosen, strict=True))
        self.headings = {key: grid.header[i] for key, i in self.places.items()}
        self.cells = dict(zip(keys, _values(grid, chosen, reading.encoder), strict=True))

    def numbers_rows(self, key: str) -> bool:
        values = self.cells[key]
        is_so_named = _NAMES_OF_ROW_NUMBERS.fullmatch(fold(self.headings[key]))
        if values.dtype == object:  # names of rows, such as S001
            return bool(is_so_named) and len(set(values)) == len(values) and not any(" " in cell for cell in values)
        if is_so_named and (values == np.rint(values)).all():
            return bool((np.diff(values) >= 0).all() or len(np.unique(values)) == len(values))
        restarts_in_each_part = self.parts and all(numbers_rows(values[rows]) for rows in self.parts.values())
        return numbers_rows(values) or bool(restarts_in_each_part)

    def samples(self, features: list[str], encoder: TableEncoder | None) -> Split:
        columns = [self.cells[key] for key in features]
        return Split(encoder.transform(columns) if encoder else _as_rows(columns), self.y, metadata=self.metadata)


def _encoder(tables: list[_Table], features: list[str], reading: Reading) -> TableEncoder | None:
    """None where the columns are all numbers without gaps, or are texts."""
    if isinstance(reading.encoder, TableEncoder) or not reading.encoder:
        return reading.encoder or None
    first = tables[0]
    columns = [first.cells[key][(first.parts or {}).get("train", slice(None))] for key in features]
    texts = [column for column in columns if column.dtype == object]
    free = [
        key for key, column in zip(features, columns, strict=True) if column.dtype == object and not is_category(column)
    ]
    have_gaps = [any(t.cells[key].dtype != object and np.isnan(t.cells[key]).any() for t in tables) for key in features]
    are_texts = len(texts) == len(columns) and (free or len(texts) == 1 or reading.columns)
    # A column of remarks could give away the label, so it must be asked for.
    if are_texts or (free and not reading.columns) or not (texts or any(have_gaps)):
        return None
    for key in features:
        if len({table.cells[key].dtype for table in tables}) > 1:
            raise InputError(f"The column {first.headings[key]!r} holds numbers in one file and text in another.")
    return TableEncoder.fit(columns, have_gaps)


def _as_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    if all(column.dtype != object for column in columns):
        return np.stack(columns, axis=1)
    return np.array([" ".join(map(str, cells)) for cells in zip(*columns, strict=True)], dtype=object)


def features_of_frame(frame: Any, headings: Sequence[str], encoder: TableEncoder | None = None) -> np.ndarray:
    """The named columns of a DataFrame, read as those of a file are."""
    places = {key: i for i, key in enumerate(_distinct([fold(str(heading)) for heading in frame.columns]))}
    wanted = _distinct([fold(heading) for heading in headings])
    if lacking := [heading for key, heading in zip(wanted, headings, strict=True) if key not in places]:
        raise InputError(f"The table lacks the columns {some(lacking)}, on which the model was fitted.")
    columns = [as_cells(pa.array(frame.iloc[:, places[key]])) for key in wanted]
    grid = Grid(Path("The table"), "", list(headings), columns, lambda row: f"Row {row} of the table")
    values = _values(grid, list(range(len(columns))), encoder or False)
    return encoder.transform(values) if encoder else _as_rows(values)


def _label_heading(path: Path, present: list[str]) -> str:
    if len(present) > 1 and present[0] != "label" and present[1:] != ["y"]:
        raise InputError(f"{path} has the columns {' and '.join(present)}; name the label with --label-column.")
    return present[0]


def _distinct(names: list[str]) -> list[str]:
    """A repeated heading gets its count."""
    counts, keys = Counter[str](), []
    for name in names:
        counts[name] += 1
        keys.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return keys


def _are_numbers(column: Column) -> bool:
    present = column.filter(~is_gap(column))
    return not len(present) or looks_numeric(present)


def _values(grid: Grid, chosen: list[int], encoder: TableEncoder | bool = False) -> list[np.ndarray]:
    """Each column as numbers, or else as texts. Only under an encoder may it have gaps."""
    if isinstance(encoder, TableEncoder):
        numeric = [i for i, plan in zip(chosen, encoder.columns, strict=True) if "median" in plan]
    else:
        numeric = [i for i in chosen if (_are_numbers(grid.columns[i]) if encoder else looks_numeric(grid.filled(i)))]
    numbers = numbers_in(grid, numeric, with_gaps=bool(encoder))
    return [numbers[i] if i in numbers else np.asarray(as_texts(grid.columns[i])) for i in chosen]


def numbers_in(grid: Grid, places: list[int], with_gaps: bool) -> dict[int, np.ndarray]:
    """These columns as floats, by their places. A gap is NaN."""
    columns = [as_cells(grid.columns[i]) for i in places]

    def place(column: int, row: int) -> str:
        return f"{grid.place(row)}, under {grid.header[places[column]]!r}"

    if not columns:
        return {}
    numbers = read_numbers(list(map(with_gaps_as_zero, columns)) if with_gaps else columns, place).T
    if with_gaps:
        numbers[np.array(list(map(is_gap, columns)))] = np.nan
    return dict(zip(places, numbers, strict=True))


def _check_no_rows_are_swallowed(grid: Grid, label: int) -> None:
    """A stray quote makes one cell of all lines up to the next quote. Labels then stand inside that cell."""
    for i, column in enumerate(grid.columns if grid.separator else ()):
        spanning = np.flatnonzero(pc.match_substring(column, "\n"))
        known = set(grid.columns[label].unique().to_pylist()) if len(spanning) else set()
        for row in spanning:
            first, second, *rest = (line.split(grid.separator) for line in str(column[row]).split("\n"))
            cells, place = (first[:0:-1], len(grid.columns) - 1 - label) if label > i else (second[:-1], label)
            if i == label or (place < len(cells) and cells[place].strip() in known):
                raise InputError(
                    f"{grid.place(int(row))}: a stray quote makes one cell of this line and the next {1 + len(rest)}; "
                    "remove it, or save the table with quoted cells."
                )


def _check_features(tables: list[_Table], features: list[str], were_named: bool, encodes: bool) -> list[str]:
    first, path = tables[0], tables[0].grid.path
    if not features:
        raise InputError(f"{path} has no column besides the label and row numbers.")
    texts = [first.headings[key] for key in features if any(table.cells[key].dtype == object for table in tables)]
    numbers = [first.headings[key] for key in features if any(table.cells[key].dtype != object for table in tables)]
    notes = []
    for table in tables:
        y = index_labels([table.y], str(table.grid.path), least=1)[0][0]
        if copies := [table.headings[features[i]] for i in label_copies([table.cells[key] for key in features], y)]:
            finding = f"In {table.grid.path}, the column {some(copies)} repeats the label {table.label!r}"
            if not were_named:
                raise InputError(f"{finding}; remove it, or choose the features with --columns.")
            notes.append(f"{finding}, so the figures say nothing about rows that lack it.")
    if encodes:
        return notes
    for table, key in itertools.product(tables, features):
        table.grid.filled(table.places[key])
    if texts and numbers:
        raise InputError(f"{path} mixes text ({texts[0]!r}) and numbers ({numbers[0]!r}); choose with --columns.")
    if len(texts) > 1 and not were_named:  # a column of remarks could give away the label
        raise InputError(f"{path} has several columns of text ({some(texts)}); choose with --columns.")
    return notes


def joined(files: Mapping[str, Any], samples_of: Callable[[Any], Split]) -> RawTask:
    """One task, from the `LabelledTable` of each part. A `split` column overrides the part that a file's name tells."""
    task: RawTask = {}
    for own_part, table in files.items():
        samples = samples_of(table)
        for part, rows in (table.parts or {own_part: slice(None)}).items():
            if part in task:
                raise InputError(f"{table.grid.path} holds {part} rows, and so does another file of its task.")
            task[part] = samples.take(rows)
    return task
