"""Users' labels, however they are spelled, to class indices."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from art_cl.data.limits import MAX_CLASSES
from art_cl.errors import InputError

_TRUTHS = {"false": "0", "true": "1"}


def natural_key(name: str) -> list[tuple[float, str]]:
    """Sorts task2 before task10, whatever the letter case."""
    if re.fullmatch(r"[-+]?\d+(\.\d+)?", name):
        return [(-1, ""), (float(name), "")]
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())]


def label_column(y: np.ndarray, nb_samples: int, where: str) -> np.ndarray:
    """One label a sample, from a list, a column, a single line or one-hot rows."""
    if y.size == nb_samples:
        return y.reshape(-1)
    is_matrix = y.ndim == 2 and len(y) == nb_samples and y.dtype.kind in "fiub"
    if is_matrix and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return y.argmax(axis=1)
    raise InputError(
        f"{where} has shape {y.shape}, which is neither one label nor one one-hot row for each of {nb_samples} samples."
    )


def distinct(column: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Its values in any order, and each entry's place among them. Sorting a million texts would take seconds."""
    if column.dtype.kind in "fiub":
        values, inverse = np.unique(column, return_inverse=True)
        return values.tolist(), inverse
    entries = column.tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(entries))}
    return list(places), np.fromiter(map(places.__getitem__, entries), np.int64, len(entries))


def order_as_sorted(labels: np.ndarray, classes: Sequence[str]) -> tuple[int, ...]:
    """The class indices, as `sorted()` would order these labels."""
    return tuple(dict.fromkeys(indices_of(np.sort(distinct(labels)[0]), classes).tolist()))


def index_labels(columns: Sequence[np.ndarray], where: str, least: int = 2) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Indices for each column over their common classes, and the classes' names in natural order."""
    found = list(map(distinct, columns))
    spelled = [[spelling(value, where) for value in values] for values, _ in found]
    if all(map(_case_is_noise, spelled)):
        spelled = [[name.casefold() for name in column] for column in spelled]
    if any(name in _TRUTHS.values() for column in spelled for name in column):
        spelled = [[_TRUTHS.get(name.casefold(), name) for name in column] for column in spelled]
    names = sorted({name for column in spelled for name in column}, key=lambda name: (natural_key(name), name))
    if len(names) > MAX_CLASSES:
        raise InputError(f"{where} has more than {MAX_CLASSES:,} classes; is the right column taken for the label?")
    if len(names) < least:
        raise InputError(f"{where} holds one class only; at least two are needed.")
    index = {name: i for i, name in enumerate(names)}
    lookups = [np.array([index[name] for name in column], dtype=np.int64) for column in spelled]
    return [lookup[inverse] for lookup, (_, inverse) in zip(lookups, found, strict=True)], tuple(names)


def indices_of(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The place of each label among known classes, however it is spelled; −1 if it is none of them."""
    exact = {name: i for i, name in enumerate(classes)}
    truths = {alias: exact[name] for pair in _TRUTHS.items() for name, alias in (pair, pair[::-1]) if name in exact}
    loose = truths | {name.casefold(): i for name, i in exact.items()}
    values, inverse = distinct(labels)
    names = [spelling(value, "y") for value in values]
    return np.array([exact.get(name, loose.get(name.casefold(), -1)) for name in names], dtype=np.int64)[inverse]


def _case_is_noise(names: list[str]) -> bool:
    """Cat and cat are one class, but an alphabet has both A and a."""
    return max(Counter(name.casefold() for name in set(names) if len(name) == 1).values(), default=0) < 2


def spelling(value: object, where: str) -> str:
    """A label as text, in one form however it was typed."""
    text = unicodedata.normalize("NFKC", value.decode() if isinstance(value, bytes) else str(value))
    text = re.sub(r"(?<=\w)\.$", "", " ".join(text.split()))
    if text.casefold() in ("", "nan", "<na>") or value is None:
        raise InputError(f"{where} has an empty or NaN label.")
    if isinstance(value, float) and not value.is_integer():
        raise InputError(f"{where} has the label {value:.7g}, which is not a class.")
    whole = re.fullmatch(r"([-+]?\d+)([.,]0+)?", text)
    return str(int(whole[1])) if whole else text
