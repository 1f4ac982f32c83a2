"""Values of a few columns that a batch ties to one label, and that trusted samples lack."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from art_cl.evaluation.triggers.proposal import LEAST_CARRIERS, Proposal, enrichment

SEARCHED = "values of one or two columns"
_MOST_PAIRED = 40  # columns
_TRIED_SEEDS = 20
_AGREEMENT = 0.9


def with_cells(x: Any, cells: Mapping[int, Any]) -> Any:
    """A copy of an array or a DataFrame, with these values in the columns at these places."""
    changed = x.copy()
    for place, value in cells.items():
        if isinstance(x, np.ndarray):
            changed[:, place] = value
        else:
            changed.isetitem(place, np.full(len(x), value, object if isinstance(value, str) else None))
    return changed


def propose(x: Any, y: np.ndarray, trusted: Any, names: Sequence[str] = ()) -> Iterator[Proposal]:
    """From single values and pairs, each grown by the other cells on which its samples agree."""
    frame = pd.concat([pd.DataFrame(x), pd.DataFrame(trusted)], ignore_index=True)
    codes = [_common_values(frame.iloc[:, place]) for place in range(frame.shape[1])]
    labels = np.concatenate([y, np.full(len(trusted), -1)])
    usable = [place for place, own in enumerate(codes) if own.any()]
    tried = [*combinations(usable, 1), *combinations(usable[:_MOST_PAIRED], 2)]
    seeds = sorted((_best_seed(codes, columns, labels) for columns in tried), key=lambda seed: -seed[0])
    seen: list[np.ndarray] = []
    for evidence, label, carriers in seeds[:_TRIED_SEEDS]:
        if evidence and not any(np.isin(carriers, earlier).mean() >= _AGREEMENT for earlier in seen):
            seen.append(carriers)
            cells = {place: frame.iat[row, place] for place, row in _agreed(codes, carriers, usable)}
            headings = names or [one if isinstance(one, str) else f"column {one}" for one in frame.columns]
            told = ", ".join(f"{headings[place]} = {value}" for place, value in list(cells.items())[:4])
            yield Proposal(label, told, partial(with_cells, cells=cells), carriers, evidence)


def _common_values(column: pd.Series) -> np.ndarray:
    """A number from 1 for each value that enough samples have, and 0 for all others."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    is_common = np.bincount(codes) >= LEAST_CARRIERS
    return (np.cumsum(is_common) * is_common)[codes]


def _best_seed(codes: list[np.ndarray], columns: tuple[int, ...], labels: np.ndarray) -> tuple[float, int, np.ndarray]:
    """Its evidence, its label and its carriers."""
    first, last = codes[columns[0]], codes[columns[-1]]
    values = pd.factorize(first * (last.max() + 1) + last)[0]
    offered = np.flatnonzero((first > 0) & (last > 0) & (labels >= 0))
    pairs, own = np.unique(values[offered] * (labels.max() + 1) + labels[offered], return_counts=True)
    if not len(pairs):
        return 0.0, 0, offered
    value, label = np.divmod(pairs, labels.max() + 1)
    among_trusted = np.bincount(values[labels < 0], minlength=values.max() + 1)
    evidence = enrichment(own, np.bincount(values)[value], among_trusted[value], labels, label)
    best = evidence.argmax()
    return float(evidence[best]), int(label[best]), np.flatnonzero((values == value[best]) & (labels == label[best]))


def _agreed(codes: list[np.ndarray], carriers: np.ndarray, usable: list[int]) -> Iterator[tuple[int, int]]:
    """The columns in which the carriers share a value that is not the usual one, each with a sample that has it."""
    for place in usable:
        code = np.bincount(codes[place][carriers]).argmax()
        has_it = codes[place] == code
        if code and has_it[carriers].mean() >= _AGREEMENT > has_it.mean():
            yield place, int(carriers[has_it[carriers]][0])
