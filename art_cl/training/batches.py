"""The batches of an epoch, from rows that are already on the device."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from art_cl.training.network import Labelled

Augment = Callable[[Tensor], Tensor]
ROWS_AT_ONCE = 512


def shuffled_batches(
    nb_rows: int, batch_size: int, drop_last: bool, order: torch.Generator, device: torch.device
) -> list[Tensor]:
    """Row indices for one epoch. The only batch is never dropped."""
    batches = list(torch.randperm(nb_rows, generator=order).to(device).split(batch_size))
    if len(batches) > 1 and len(batches[-1]) < batch_size:
        if drop_last:
            batches.pop()
        elif len(batches[-1]) == 1:  # BatchNorm cannot train on a lone row
            batches[-2:] = [torch.cat(batches[-2:])]
    return batches


def gathered(x: Tensor, y: Tensor, batches: Iterable[Tensor], augment: Augment | None = None) -> Iterator[Labelled]:
    for batch in batches:
        rows = x.index_select(0, batch)  # several times faster than x[batch]
        yield rows if augment is None else augment(rows), y.index_select(0, batch)
