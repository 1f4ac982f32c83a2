"""Raw samples to the source space: word counts for texts, a common scale for numbers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from art_cl.certificates.linear.matrices import Matrix, as_matrix, dense
from art_cl.defences.domain_adversarial.words import vocabulary_of, word_counts
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.models.hubs import Source, source_of
from art_cl.models.pretrained import FrozenBackbone
from art_cl.models.text_encoders import embedded
from art_cl.progress import Tick, silent


def as_raw_samples(x: Any) -> Any:
    """Anything row-like as something that has a shape and can be indexed. Texts stay Python strings."""
    if sparse.issparse(x):
        return sparse.csr_array(x)
    texts = isinstance(x, list | tuple) and len(x) > 0 and isinstance(x[0], str)
    rows = np.array(x, dtype=object) if texts else np.asarray(x)
    if rows.ndim == 0:
        raise InputError("Expected a sequence of samples or of texts.")
    return rows


def is_text(x: Any) -> bool:
    return not sparse.issparse(x) and x.dtype.kind in "OU" and x.ndim == 1


@dataclass(frozen=True, eq=False)
class Encoder:
    """(sample − offset) · scale, after counting `words` if the samples are texts.

    `shape` is that of one numeric sample.

    With `backbone`, a pretrained network's hub, name and fingerprint, the samples are first turned into its features.
    `follows_processor` is False in files of format 1, which were fitted without that network's own preprocessing.
    """

    shape: tuple[int, ...]
    words: list[str]
    offset: np.ndarray
    scale: np.ndarray
    backbone: tuple[str, ...] = ()
    follows_processor: bool = False

    @classmethod
    def fit(cls, x: Any, source: Source | None = None) -> Self:
        """Numbers are brought to the range 0 to 1, so that their units change nothing. Word counts have none."""
        if source is not None:
            features = cls.fit(features_of(source, x))
            backbone = source.hub, source.name, source.fingerprint
            shape = features.shape if is_text(x) else x.shape[1:]
            return replace(features, shape=shape, backbone=backbone, follows_processor=True)
        if is_text(x):
            words = vocabulary_of(x)
            return cls((len(words),), words, np.zeros(len(words)), np.ones(len(words)))
        rows = as_matrix(x)
        low, high = (dense(extreme).ravel() for extreme in (rows.min(axis=0), rows.max(axis=0)))
        if x.ndim > 2:  # pixels share one unit; a table's columns do not
            low[:], high[:] = low.min(), high.max()
        offset = np.zeros_like(low) if sparse.issparse(x) else low  # a shift would fill the matrix
        return cls(x.shape[1:], [], offset, 1 / np.where(high > low, high - low, np.inf))

    @property
    def source(self) -> Source | None:
        return source_of(*self.backbone) if self.backbone else None

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return self.scale.shape if self.backbone else self.shape

    def __call__(self, x: Any) -> Matrix:
        x = as_raw_samples(x)
        if (source := self.source) and (is_text(x) or x.ndim == 4):
            x = features_of(source, x, follows_processor=self.follows_processor)
        if is_text(x):
            if not self.words:
                raise InputError("The defence was fitted on numbers, and cannot read texts.")
            x = word_counts(x, self.words)
        if x.shape[1:] not in (self.shape, self.scale.shape):
            raise InputError(f"The samples have shape {x.shape[1:]}, but the defence was fitted on {self.shape}.")
        rows = as_matrix(x)
        if self.offset.any():
            rows = dense(rows) - self.offset
        return as_matrix(rows * self.scale) if (self.scale != 1).any() else rows


def features_of(
    source: Source, x: Any, device: torch.device | None = None, tick: Tick = silent, follows_processor: bool = True
) -> np.ndarray:
    device = device or find_device("auto")
    if is_text(x):
        return embedded(source, x, device, tick, follows_processor)
    if x.ndim != 4 or x.shape[1] not in (1, 3) or x.min() < 0 or x.max() > 1:
        raise InputError(f"{source} takes texts, or images from 0 to 1 with their channels first.")
    return FrozenBackbone(source, follows_processor).features(x, device, tick=tick)
