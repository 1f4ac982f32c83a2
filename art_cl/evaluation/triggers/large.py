"""A batch that is too large to search at once is searched at fewer pixels, and in parts."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image

from art_cl.data.lazy import blocks_of
from art_cl.data.split import Split
from art_cl.data.untouched import unchanged
from art_cl.evaluation.triggers.search import Finding, Search, most_trusted
from art_cl.evaluation.triggers.units import Convert
from art_cl.progress import report_aside

_LARGEST_SIDE, _LEAST_SIDE = 256, 64  # pixels
_MOST_VALUES = 2**27  # of one part


def searched_shape(shape: Sequence[int], count: int) -> tuple[int, ...]:
    """For so many images of that shape, channels first: the more of them, the fewer pixels."""
    depth, *sides = shape
    side = np.clip(np.sqrt(_MOST_VALUES / count / depth), _LEAST_SIDE, _LARGEST_SIDE)
    return (depth, *(max(1, round(own * min(1, side / max(sides)))) for own in sides))


def shrinking(shape: tuple[int, ...], count: int) -> tuple[Convert, Convert]:
    """From arrays of such samples to what is searched, and back."""
    if len(shape) != 3 or (smaller := searched_shape(shape, count)) == shape:
        return unchanged, unchanged
    return partial(_resized, smaller), partial(_resized, shape)


def search_in_parts(
    search: Search, batch: Split, held_out: Split, trusted: Split | None, to_search: Convert
) -> Finding:
    """The first trigger that is found, with the carriers of every part."""
    rng, values = np.random.default_rng(0), int(np.prod(to_search(batch.take(slice(1)).x).shape[1:]))

    def some(samples: Split, most: int) -> Split:
        return (samples if len(samples) <= most else samples.take(rng.permutation(len(samples))[:most])).with_x(
            to_search
        )

    held_out, trusted = some(held_out, 2 * most_trusted(values)), trusted and some(trusted, most_trusted(values))
    parts, found = np.array_split(rng.permutation(len(batch)), -(-len(batch) * values // _MOST_VALUES)), []
    for number, part in enumerate(map(np.sort, parts)):
        if len(parts) > 1:
            report_aside("Searching the batch for a trigger", number / len(parts))
        finding = search.run((batch.take(part) if len(parts) > 1 else batch).with_x(to_search), held_out, trusted)
        found += [finding._replace(carriers=part[finding.carriers])] * finding.is_found
    if not found:
        return finding
    carriers = np.sort(np.concatenate([one.carriers for one in found]))
    return found[0]._replace(carriers=carriers).within(batch, np.arange(len(batch)))


def _resized(shape: tuple[int, ...], x: np.ndarray) -> np.ndarray:
    tall, wide = (
        np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), Image.Resampling.BILINEAR))
        for old, new in zip(x.shape[2:], shape[1:], strict=True)
    )
    resized, start = np.empty((len(x), *shape), np.float32), 0
    for block in blocks_of(x):
        resized[start : (start := start + len(block))] = tall @ block @ wide.T
    return resized
