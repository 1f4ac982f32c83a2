"""Raw rows to the source space: word counts for texts, a common scale for numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from art_cl.certificates.rows import Rows, as_rows, dense
from art_cl.errors import InputError

MAX_WORDS = 200_000


def as_raw_rows(x: Any) -> Any:
    """Anything row-like as something that has a shape and can be indexed. Texts stay Python strings."""
    if sparse.issparse(x):
        return sparse.csr_array(x)
    texts = isinstance(x, list | tuple) and len(x) > 0 and isinstance(x[0], str)
    rows = np.array(x, dtype=object) if texts else np.asarray(x)
    if rows.ndim == 0:
        raise InputError("Expected a sequence of rows or of texts.")
    return rows


def is_text(x: Any) -> bool:
    return not sparse.issparse(x) and x.dtype.kind in "OU" and x.ndim == 1


@dataclass(frozen=True, eq=False)
class Encoder:
    """(row − offset) · scale, after counting `words` if the rows are texts. `shape` is that of one numeric row."""

    shape: tuple[int, ...]
    words: list[str]
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: Any) -> Self:
        """Numbers are brought to the range 0 to 1, so that their units change nothing. Word counts have none."""
        if is_text(x):
            try:
                words = CountVectorizer(max_features=MAX_WORDS).fit(x).get_feature_names_out().tolist()
            except (ValueError, AttributeError) as error:
                raise InputError("The texts hold no word of two letters or more.") from error
            return cls((len(words),), words, np.zeros(len(words)), np.ones(len(words)))
        rows = as_rows(x)
        low, high = (dense(extreme).ravel() for extreme in (rows.min(axis=0), rows.max(axis=0)))
        if x.ndim > 2:  # pixels share one unit; a table's columns do not
            low[:], high[:] = low.min(), high.max()
        offset = np.zeros_like(low) if sparse.issparse(x) else low  # a shift would fill the matrix
        return cls(x.shape[1:], [], offset, 1 / np.where(high > low, high - low, np.inf))

    def __call__(self, x: Any) -> Rows:
        x = as_raw_rows(x)
        if is_text(x):
            if not self.words:
                raise InputError("The defence was fitted on numbers, and cannot read texts.")
            x = CountVectorizer(vocabulary=self.words).transform(x)
        if x.shape[1:] not in (self.shape, self.scale.shape):
            raise InputError(f"The rows have shape {x.shape[1:]}, but the defence was fitted on {self.shape}.")
        rows = as_rows(x)
        if self.offset.any():
            rows = dense(rows) - self.offset
        return as_rows(rows * self.scale) if (self.scale != 1).any() else rows
