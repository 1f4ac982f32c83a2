"""Labelled samples, as every part of art-cl passes them on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from art_cl.errors import InputError


def kind_of(x: Any) -> Literal["numbers", "table", "texts", "images"]:
    """`images` are Pillow's, or their paths. An array of pixels is `numbers`."""
    if hasattr(x, "columns"):
        return "table"
    if x.dtype != object or x.ndim > 1:
        return "numbers"
    return "texts" if all(isinstance(first, str) for first in x[:1]) else "images"


def is_unread(image: Any) -> bool:
    """Whether it is a path, or like one gives an image's file by `read_bytes`."""
    return hasattr(image, "read_bytes")


def taken(x: Any, chosen: Any) -> Any:
    """Some of any kind of samples."""
    return getattr(x, "iloc", x)[chosen]


def objects(items: Iterable[Any]) -> np.ndarray:
    """Texts or images in an array of shape (n,)."""
    return np.fromiter(items, object)


class Patch(NamedTuple):
    """Poison: new values, or texts, and labels for some samples. An index past the end adds one."""

    indices: np.ndarray
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True, eq=False)
class Split:
    """One part of a task, such as its training samples.

    :param x: numbers of shape (n, ...) with any channels first, or texts in an object array of shape (n,). For a gate
        they stay as the user has them, which may also be a DataFrame, sparse rows, or images and their paths.
    :param y: class indices, shape (n,); or, straight from a reader, the labels as the files spell them.
    :param ids: what the user knows each sample by: its file, its table's `id`, or by default its place, counting from
        0.
    :param metadata: further columns, each of shape (n,), that no model sees.
    :param texts: those that `x` encodes, if it does.
    :param encode: from further texts to their `x`.
    :param unpatched: what `clean` gives, once poison is in.
    """

    x: Any
    y: np.ndarray
    ids: np.ndarray = field(default_factory=lambda: np.empty(0))
    metadata: Mapping[str, np.ndarray] = field(default_factory=dict)
    texts: np.ndarray | None = None
    encode: Callable[[np.ndarray], np.ndarray] | None = None
    unpatched: "Split | None" = None

    def __post_init__(self) -> None:
        if not len(self.ids):
            object.__setattr__(self, "ids", np.arange(len(self.y)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def xy(self) -> tuple[np.ndarray, np.ndarray]:
        return self.x, self.y

    @property
    def are_files(self) -> bool:
        return self.ids.dtype.kind == "U"

    @property
    def are_texts(self) -> bool:
        return kind_of(self.x) == "texts"

    @property
    def as_given(self) -> Any:
        """`x`, or the texts that it encodes."""
        return self.x if self.texts is None else self.texts

    @property
    def clean(self) -> "Split":
        """All the samples as they were before any poison. A defender may trust a few of them."""
        return self if self.unpatched is None else self.unpatched

    def take(self, chosen: Any) -> Self:
        """By indices, flags or a slice."""
        metadata = {name: column[chosen] for name, column in self.metadata.items()}
        texts = None if self.texts is None else self.texts[chosen]
        return replace(
            self, x=taken(self.x, chosen), y=self.y[chosen], ids=self.ids[chosen], metadata=metadata, texts=texts
        )

    def batches(self, size: int) -> Iterator[Self]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def with_x(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, x=change(self.x))

    def with_y(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, y=change(self.y))

    def encoded_by(self, encode: Callable[[np.ndarray], np.ndarray], x: np.ndarray | None = None) -> Self:
        """Its texts as numbers, which are `x` if they have been worked out already."""
        return replace(self, x=encode(self.x) if x is None else x, texts=self.x, encode=encode)

    def with_slice(self, column: str, cells: Any) -> Self:
        cells = np.asarray(cells)
        if cells.shape != (len(self),):
            raise InputError(f"The slice {column!r} has shape {cells.shape}, but there are {len(self):,} samples.")
        return replace(self, metadata={**self.metadata, column: cells})

    def patched(self, patch: Patch) -> Self:
        size = max(len(self), patch.indices.max(initial=-1) + 1)
        poisoned = self.take(np.arange(size) % len(self))
        values = patch.x
        if self.encode and kind_of(values) == "texts":
            poisoned.as_given[patch.indices], values = values, self.encode(values)
        poisoned.x[patch.indices], poisoned.y[patch.indices] = values, patch.y
        return replace(poisoned, unpatched=self.clean)
