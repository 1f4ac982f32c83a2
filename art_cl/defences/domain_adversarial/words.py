"""Word counts, as scikit-learn's `CountVectorizer` makes them. A run encodes a text often, but reads it once."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from art_cl.errors import InputError

MAX_WORDS = 200_000
_split = CountVectorizer().build_analyzer()


def vocabulary_of(texts: Iterable[str]) -> list[str]:
    """In alphabetical order. Of too many words, those that most texts have."""
    texts_with = Counter(chain.from_iterable(words for words, _ in _each_counted(texts)))
    if not texts_with:
        raise InputError("The texts hold no word of two letters or more.")
    return sorted(word for word, _ in texts_with.most_common(MAX_WORDS))


def word_counts(texts: Iterable[str], vocabulary: Sequence[str]) -> sparse.csr_array:
    counted, places = list(_each_counted(texts)), {word: place for place, word in enumerate(vocabulary)}
    words = chain.from_iterable(own for own, _ in counted)
    columns = np.fromiter(map(places.get, words, repeat(len(places))), np.int32)  # one more column, for unknown words
    counts = np.concatenate([np.empty(0), *(own for _, own in counted)])
    starts = np.cumsum([0, *(len(own) for own, _ in counted)], dtype=np.int32)
    rows = sparse.csr_array((counts, columns, starts), shape=(len(counted), len(places) + 1))[:, :-1]
    rows.sort_indices()
    return rows


def _each_counted(texts: Iterable[str]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Sample {place} is {text!r}, but the other samples are texts.")
        yield _counted(text)


@lru_cache(maxsize=2**16)
def _counted(text: str) -> tuple[tuple[str, ...], np.ndarray]:
    counts = Counter(_split(text))
    return tuple(map(sys.intern, counts)), np.fromiter(counts.values(), np.int32)
