"""The batches of an epoch, from samples that are already on the device."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from art_cl.training.network import Labelled

Augment = Callable[[Tensor], Tensor]
SAMPLES_AT_ONCE = 512


def shuffled_batches(
    nb_samples: int, batch_size: int, drop_last: bool, order: torch.Generator, device: torch.device
) -> list[Tensor]:
    """Sample indices for one epoch. The only batch is never dropped."""
    batches = list(torch.randperm(nb_samples, generator=order).to(device).split(batch_size))
    if len(batches) > 1 and len(batches[-1]) < batch_size:
        if drop_last:
            batches.pop()
        elif len(batches[-1]) == 1:  # BatchNorm cannot train on a lone sample
            batches[-2:] = [torch.cat(batches[-2:])]
    return batches


class Batches(NamedTuple):
    """One step for each of `indices`, into preprocessed samples."""

    x: Tensor
    y: Tensor
    indices: list[Tensor]
    augment: Augment | None = None

    def rows(self, indices: Tensor) -> Labelled:
        rows = self.x.index_select(0, indices)  # several times faster than x[indices]
        return rows if self.augment is None else self.augment(rows), self.y.index_select(0, indices)

    def runs(self, most_values: int = 2**62) -> Iterator[Tensor]:
        """The indices of consecutive batches of one size, shape (steps, size)."""
        for size, run in groupby(self.indices, key=Tensor.numel):
            yield from torch.stack(list(run)).split(max(1, most_values // (size * self.x[0].numel())))
