"""Texts as rows of numbers, for a model that learns task after task."""

from dataclasses import replace

import numpy as np

from art_cl.data.limits import Allowance
from art_cl.data.tasks import Dataset

WORD_BINS = 4096
WORD_SCALE = f"a text is 1 in each of {WORD_BINS:,} bins to which one of its words hashes, and 0 in the others"


def as_word_bins(data: Dataset, name: str) -> Dataset:
    """Hashed, because a vocabulary would let later texts change how earlier ones are read."""
    from sklearn.feature_extraction.text import HashingVectorizer

    Allowance().spend(WORD_BINS * sum(len(task.y_train) + len(task.y_test) for task in data.tasks), name)
    hashing = HashingVectorizer(n_features=WORD_BINS, binary=True, norm=None, alternate_sign=False, dtype=np.float32)
    tasks = (task.with_rows(lambda texts: hashing.transform(texts).toarray()) for task in data.tasks)
    return replace(data, tasks=tuple(tasks), scale=WORD_SCALE)
