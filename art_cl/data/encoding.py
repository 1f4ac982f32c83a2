"""A table's categories, gaps and texts as numbers, through scikit-learn's encoders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

MAX_CATEGORIES = 200
_WORD_BINS = 256


@dataclass(frozen=True)
class TableEncoder:
    """`columns` says how each is encoded, in plain values that can be stored. They keep their order.

    A category becomes one flag for each value, in sorted order, and an unknown value none. A gap among numbers becomes
    their median, with a flag after it. A free text becomes 256 flags, to which its words hash.
    """

    columns: Sequence[dict[str, Any]]

    @classmethod
    def fit(cls, columns: Sequence[np.ndarray], have_gaps: Sequence[bool]) -> Self:
        """On training rows: floats with NaN for gaps, or texts."""
        return cls(list(map(_plan, columns, have_gaps)))

    @property
    def fixed(self) -> np.ndarray:
        """Marks the features that no eps can move: all but those of columns of numbers without gaps."""
        return np.concatenate([np.full(len(_endings(plan)), plan.get("gaps", True)) for plan in self.columns])

    def names(self, headings: Sequence[str]) -> list[str]:
        """One for each feature."""
        return [
            f"{heading}{ending}"
            for heading, plan in zip(headings, self.columns, strict=True)
            for ending in _endings(plan)
        ]

    def transform(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([part for pair in zip(self.columns, columns, strict=True) for part in _encoded(*pair)])


def is_category(texts: np.ndarray) -> bool:
    return len(set(texts)) <= min(MAX_CATEGORIES, len(texts) / 2)


def _plan(column: np.ndarray, has_gaps: bool) -> dict[str, Any]:
    if column.dtype != object:
        present = column[~np.isnan(column)]
        return {"median": float(np.median(present)) if len(present) else 0.0, "gaps": bool(has_gaps)}
    return {"categories": sorted(set(map(str.casefold, column)))} if is_category(column) else {"bins": _WORD_BINS}


def _endings(plan: dict[str, Any]) -> list[str]:
    if "median" in plan:
        return ["", " is empty"][: 1 + plan["gaps"]]
    return [f" is {value}" for value in plan.get("categories", ())] or [" has a word"] * plan["bins"]


def _encoded(plan: dict[str, Any], column: np.ndarray) -> Iterator[np.ndarray]:
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    if "median" in plan:
        imputer = SimpleImputer(strategy="constant", fill_value=plan["median"], keep_empty_features=True)
        yield imputer.fit_transform(column[:, None])
        yield from [np.isnan(column)[:, None]] * plan["gaps"]
    elif "categories" in plan:
        one_hot = OneHotEncoder(categories=[plan["categories"]], handle_unknown="ignore", sparse_output=False)
        yield one_hot.fit_transform(np.array([[text.casefold()] for text in column], dtype=object))
    else:
        hashing = HashingVectorizer(n_features=plan["bins"], binary=True, norm=None, alternate_sign=False)
        yield hashing.transform(column).toarray()
