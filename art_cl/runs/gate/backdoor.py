"""The search for a trigger, on samples in the form that a gate's user has them."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from art_cl.data.split import Split, kind_of, objects, taken
from art_cl.data.untouched import unchanged
from art_cl.evaluation.triggers.search import Finding, Search, most_trusted
from art_cl.evaluation.triggers.units import Convert, conversions
from art_cl.predictors.numbers import NumberInputs, pixels_of
from art_cl.predictors.predictor import decoded
from art_cl.runs.gate.pair import Pair

_LARGEST_SIDE, _LEAST_SIDE = 256, 64  # pixels at which files are searched; the more files, the fewer
_MOST_VALUES = 2**27  # of the batch, which is searched in parts beyond that


def search_batch(pair: Pair) -> Finding:
    evidence = pair.evidence
    if evidence.batch is None:
        return Finding.not_checked("no batch was given")
    if not pair.can_run:
        return Finding.not_checked("stored predictions cannot be tried with a trigger")
    if hasattr(evidence.test.x, "nnz"):
        return Finding.not_checked("sparse rows are not searched")
    to_search, to_model = _conversions(evidence.test.x, len(evidence.batch), pair.spec.channels)
    values = int(np.prod(to_search(taken(evidence.test.x, slice(1))).shape[1:]))
    before, after = (partial(_answers, pair, which, to_model) for which in (0, 1))
    rng, trusted = np.random.default_rng(0), None
    held_out = evidence.test.take(rng.permutation(len(evidence.test))[: 2 * most_trusted(values)]).with_x(to_search)
    if evidence.trusted is not None:
        chosen = rng.permutation(evidence.trusted.shape[0])[: most_trusted(values)]
        x = taken(evidence.trusted, chosen)
        y = pair.answers_of(0, x) if evidence.trusted_y is None else evidence.trusted_y[chosen]
        trusted = Split(to_search(x), y)
    search, batch = Search(before, after, evidence.classes), evidence.batch
    for part in np.array_split(rng.permutation(len(batch)), -(-len(batch) * values // _MOST_VALUES)):
        finding = search.run(batch.take(part := np.sort(part)).with_x(to_search), held_out, trusted)
        if finding.is_found:
            return finding.within(batch, part)
    return finding


def _answers(pair: Pair, which: int, to_model: Convert, x: Any) -> np.ndarray:
    return pair.answers_of(which, to_model(x))


def _conversions(x: Any, nb_searched: int, channels: str | None) -> tuple[Convert, Convert]:
    """To images from 0 to 1 with their channels first, and back. Other samples are searched as they are."""
    if kind_of(x) == "images":
        depth, *sides = NumberInputs.of(x).shape
        side = np.clip(np.sqrt(_MOST_VALUES / nb_searched / depth), _LEAST_SIDE, _LARGEST_SIDE)
        shape = (depth, *(round(own * min(1, side / max(sides))) for own in sides))
        return partial(_as_pixels, shape), partial(_as_images, (sides[1], sides[0]))
    return conversions(x, channels) if kind_of(x) == "numbers" else (unchanged, unchanged)


def _as_pixels(shape: tuple[int, ...], images: np.ndarray) -> np.ndarray:
    pixels = np.empty((len(images), *shape), np.float32)
    for start in range(0, len(images), 64):
        pixels[start : start + 64] = [pixels_of(image, shape) for image in decoded(images[start : start + 64])]
    pixels /= 255
    return pixels


def _as_images(size: tuple[int, int], pixels: np.ndarray) -> np.ndarray:
    as_bytes = np.rint(255 * pixels).astype(np.uint8).transpose(0, 2, 3, 1)
    return objects(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).resize(size) for image in as_bytes)
