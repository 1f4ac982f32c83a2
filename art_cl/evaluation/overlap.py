"""Equal samples. Copies are no further evidence, but in a table of few-valued columns samples also agree by chance."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from art_cl.data.lazy import LazyArray, some_of
from art_cl.data.sampling import sample_keys
from art_cl.data.split import is_unread, kind_of, objects
from art_cl.errors import InputError

_RISK = 1e-4  # of taking chance for a leak
_FEWER_DISTINCT = 0.8
_LEAST_MATCHES = 1e-3  # that chance must be expected to give
_LEAST_FOR_A_PATTERN = 10
_MOST_COMPARED = 20_000
_SHORT_TEXT = 30  # characters
_FEW_COLUMNS = 64


def independent_samples(x: Any, x_train: Any = None) -> np.ndarray:
    """The indices of the test samples that count: all, or the first of each where some are copies.

    :param x_train: other samples of the same kind, which show how often those agree by chance.
    """
    x, x_train = _comparable(x), None if x_train is None else _comparable(x_train)
    keys = _keys(x)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    if len(first) == len(x):
        return np.arange(len(x))
    was_repeated_whole = len(first) >= _LEAST_FOR_A_PATTERN and np.gcd.reduce(counts) > 1
    are_copies = was_repeated_whole or not _can_agree_by_chance(x[first]) or _is_less_varied(keys, x_train)
    return np.sort(first) if are_copies else np.arange(len(x))


def count_leaked(x_test: Any, x_batch: Any) -> int:
    """How many test samples occur in the batch; 0 if chance explains them."""
    x_test, x_batch = _comparable(x_test), _comparable(x_batch)
    _, first, inverse = np.unique(np.concatenate([_keys(x_test), _keys(x_batch)]), True, True)
    in_test, in_batch = (np.bincount(part, minlength=len(first)) for part in np.split(inverse, [len(x_test)]))
    matches = int(in_test[in_batch > 0].sum())
    if not matches or not _can_agree_by_chance(x_test[first[in_test > 0]]):
        return matches
    # After Good and Turing, a fresh sample equals an unrepeated test sample with the probability 2 · pairs / n.
    pairs = np.sum(in_test == 2)
    expected = len(x_batch) * 2 * (pairs + 3 * np.sqrt(pairs) + 3) / len(x_test)
    unrepeated = int(np.sum((in_test == 1) & (in_batch > 0)))
    return matches if unrepeated and pdtrc(unrepeated - 1, expected) < _RISK else 0


def check_unseen(x_test: Any, x_batch: Any, name: str) -> None:
    if count := count_leaked(x_test, x_batch):
        raise InputError(
            f"{count:,} test samples of {name} also occur in the batch, and so cannot judge it; remove them from one."
        )


def note_on_copies(count: int, name: str) -> list[str]:
    return [f"{count:,} test samples of {name} are copies of others, and were left out."] if count else []


def _can_agree_by_chance(distinct: np.ndarray) -> bool:
    """Where samples agree in all features by chance, many more agree in half of them."""
    if kind_of(distinct) == "texts":
        return bool(np.median(list(map(len, distinct))) <= _SHORT_TEXT)
    distinct = some_of(distinct)
    drawn = np.random.default_rng(0).permutation(len(distinct))[:_MOST_COMPARED]
    flat = distinct[drawn].reshape(len(drawn), -1)
    if flat.shape[1] == 1:
        return True
    even, odd = (_equal_pairs(flat[:, start::2]) for start in (0, 1))
    return even * odd > _LEAST_MATCHES * len(flat) * (len(flat) - 1) / 2


def _equal_pairs(x: np.ndarray) -> int:
    return sum(count * (count - 1) // 2 for count in Counter(_keys(x).tolist()).values())


def _is_less_varied(keys: np.ndarray, x_train: np.ndarray | None) -> bool:
    if x_train is None:
        return False
    size, rng = min(len(keys), len(x_train)), np.random.default_rng(0)
    own, usual = rng.permutation(keys)[:size], _keys(x_train[rng.permutation(len(x_train))[:size]])
    return len(np.unique(own)) < _FEWER_DISTINCT * len(np.unique(usual)) - _LEAST_FOR_A_PATTERN


def _comparable(x: Any) -> Any:
    """Numbers or texts that are equal where the samples are. A checksum is a long text, which no chance repeats."""
    kind = kind_of(x)
    if kind == "table":
        return np.stack([_cell_keys(x.iloc[:, place]) for place in range(x.shape[1])], axis=1)
    if kind == "images":
        contents = (one.read_bytes() if is_unread(one) else one.tobytes() for one in x)
        return objects(hashlib.sha256(content).hexdigest() for content in contents)
    if x.ndim == 2 and x.dtype == object:
        return _comparable(pd.DataFrame(x))
    return x if isinstance(x, np.ndarray | LazyArray) else objects(key.hex() for key in sample_keys(x))


def _cell_keys(column: pd.Series) -> np.ndarray:
    """A column is of whole numbers in one file, and of fractions in another that has a gap."""
    cells = column.astype(float) + 0.0 if pd.api.types.is_numeric_dtype(column) else column.astype(str)
    return pd.util.hash_array(cells.to_numpy()).view(np.int64)


def _keys(x: np.ndarray) -> np.ndarray:
    rows = x.astype(np.float32, copy=False) if x.dtype.kind == "f" else x
    if rows.ndim == 2 and rows.shape[1] <= _FEW_COLUMNS:  # by column, as a table may have millions of rows
        return pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy().view(np.int64)
    return np.frombuffer(b"".join(key[:8] for key in sample_keys(rows)), np.int64)
