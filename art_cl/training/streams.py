"""Samples that are too many for one tensor, as learners and engines see them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from art_cl.data.lazy import LazyArray


@dataclass(frozen=True, eq=False)
class Stream:
    """It has a tensor's `len`, `shape`, indexing, `split` and `index_select`. Anything else reads all its samples."""

    samples: LazyArray
    to_tensor: Callable[[np.ndarray], Tensor]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, chosen: Any) -> Any:
        if isinstance(chosen, int):
            return self.to_tensor(self.samples[chosen][None])[0]
        selected = self.samples[chosen.cpu().numpy() if isinstance(chosen, Tensor) else chosen]
        return Stream(selected, self.to_tensor) if isinstance(selected, LazyArray) else self.to_tensor(selected)

    def split(self, size: int) -> Iterator[Tensor]:
        starts = range(0, len(self), size)
        return (self.to_tensor(np.asarray(self.samples[start : start + size])) for start in starts)

    def index_select(self, axis: int, indices: Tensor) -> Tensor:
        assert axis == 0
        return as_tensor(self[indices])

    def then(self, change: Callable[[Tensor], Tensor]) -> "Stream":
        return Stream(self.samples, lambda x: change(self.to_tensor(x)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "ndim"):
            return getattr(self.samples, name)
        return getattr(self[:1] if name in ("device", "dtype") else as_tensor(self), name)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        whole = [list(map(as_tensor, one)) if isinstance(one, list | tuple) else as_tensor(one) for one in args]
        return function(*whole, **kwargs or {})


def as_tensor(x: Any) -> Any:
    return x.to_tensor(np.asarray(x.samples)) if isinstance(x, Stream) else x
