"""Seeded, stratified splits. Copies of a sample stay on one side, or a model that memorises would score well."""

import hashlib
import zlib
from typing import Any

import numpy as np

from art_cl.data.lazy import LazyArray
from art_cl.errors import InputError


def sample_keys(x: Any) -> list[bytes]:
    """Equal for equal samples, whether they are numbers, sparse rows or texts."""
    if isinstance(x, LazyArray):
        return x.keys(sample_keys)
    if not isinstance(x, np.ndarray):
        rows = x.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
        contents = (rows.indices[span].tobytes() + rows.data[span].tobytes() for span in spans)
    elif x.dtype.kind in "OU" and x.ndim == 1:
        contents = (" ".join(text.casefold().split()).encode() for text in x)
    else:
        contents = ((row + 0.0).tobytes() for row in x)  # the sum turns −0 into 0
    return [hashlib.sha1(content, usedforsecurity=False).digest() for content in contents]


def parts_of(x: np.ndarray, count: int) -> np.ndarray:
    """Each sample's part of a partition, by a hash that is the same in any dtype.

    ART's default, the whole part of a sample's sum, puts samples of few features all in one part.
    """
    return np.array([zlib.crc32((sample.astype(np.float32) + 0).tobytes()) % count for sample in x])


def count_copies(x: Any, among: Any) -> int:
    """How many samples of `x` also occur in `among`."""
    known = set(sample_keys(among))
    return sum(key in known for key in sample_keys(x))


def stratified_order(y: np.ndarray, seed: int = 0, sizes: np.ndarray | None = None) -> np.ndarray:
    """A random order in which every beginning holds the classes in their proportions. An item may stand for many."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    _, first, counts = np.unique(y[by_class], return_index=True, return_counts=True)
    weights = np.ones(len(y)) if sizes is None else sizes[by_class]
    rows_before = np.cumsum(weights) - weights
    middle = rows_before - np.repeat(rows_before[first], counts) + weights / 2
    place_in_class = middle / np.repeat(np.add.reduceat(weights, first), counts)
    return by_class[np.argsort(place_in_class, kind="stable")]


def stratified_split(x: Any, y: np.ndarray, share: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices of `share` of the samples, and of the rest."""
    firsts: dict[bytes, int] = {}
    original = np.array([firsts.setdefault(key, row) for row, key in enumerate(sample_keys(x))], dtype=np.int64)
    distinct, copies = np.unique(original, return_counts=True)
    order = stratified_order(y[distinct], seed, copies)
    middles = np.cumsum(copies[order]) - copies[order] / 2
    is_chosen = np.isin(original, distinct[order[middles < round(share * len(y))]])
    if is_chosen.all() or not is_chosen.any():
        raise InputError(f"There are too few distinct samples ({len(distinct)}) to set {share:.0%} of them aside.")
    return np.flatnonzero(is_chosen), np.flatnonzero(~is_chosen)
