"""The search for a trigger, on samples in the form that a gate's user has them."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from art_cl.data.lazy import by_sample, in_memory, some_of
from art_cl.data.readers.pixels import on_all_cores
from art_cl.data.split import Split, kind_of, objects, taken
from art_cl.data.untouched import unchanged
from art_cl.evaluation.triggers.large import search_in_parts, searched_shape, shrinking
from art_cl.evaluation.triggers.search import Finding, Search, most_trusted
from art_cl.evaluation.triggers.units import Convert, conversions
from art_cl.predictors.numbers import NumberInputs, pixels_of
from art_cl.predictors.predictor import decoded
from art_cl.runs.gate.pair import Pair


def search_batch(pair: Pair) -> Finding:
    evidence = pair.evidence
    if evidence.batch is None:
        return Finding.not_checked("no batch was given")
    if not pair.can_run:
        return Finding.not_checked("stored predictions cannot be tried with a trigger")
    if hasattr(evidence.test.x, "nnz"):
        return Finding.not_checked("sparse rows are not searched")
    to_search, to_model = _conversions(evidence.test.x, len(evidence.batch), pair.spec.channels)
    before, after = (partial(_answers, pair, which, to_model) for which in (0, 1))
    search = Search(before, after, evidence.classes)
    return search_in_parts(search, evidence.batch, evidence.test, _trusted(pair, to_search), to_search)


def _trusted(pair: Pair, to_search: Convert) -> Split | None:
    """Without labels, the earlier model's answers stand in."""
    x, y = pair.evidence.trusted, pair.evidence.trusted_y
    if x is None or y is not None:
        return None if y is None else Split(x, y)
    most = most_trusted(int(np.prod(to_search(taken(x, slice(1))).shape[1:])))
    x = taken(x, np.random.default_rng(0).permutation(x.shape[0])[:most])
    return Split(x, pair.answers_of(0, x))


def _answers(pair: Pair, which: int, to_model: Convert, x: Any) -> np.ndarray:
    return pair.answers_of(which, to_model(x))


def _conversions(x: Any, nb_searched: int, channels: str | None) -> tuple[Convert, Convert]:
    """To images from 0 to 1 with their channels first, and back. Other samples are searched as they are."""
    if kind_of(x) == "images":
        own = NumberInputs.of(x).shape
        return partial(_as_pixels, searched_shape(own, nb_searched)), partial(_as_images, (own[2], own[1]))
    if kind_of(x) != "numbers":
        return unchanged, unchanged
    to_unit, from_unit = conversions(some_of(x), channels)
    shrunk, enlarged = shrinking(to_unit(x[:1]).shape[1:], nb_searched)
    return lambda own: in_memory(shrunk(by_sample(own, to_unit))), lambda small: from_unit(enlarged(small))


def _as_pixels(shape: tuple[int, ...], images: np.ndarray) -> np.ndarray:
    pixels = np.empty((len(images), *shape), np.float32)
    for start in range(0, len(images), 64):
        pixels[start : start + 64] = on_all_cores(partial(pixels_of, shape=shape), decoded(images[start : start + 64]))
    pixels /= 255
    return pixels


def _as_images(size: tuple[int, int], pixels: np.ndarray) -> np.ndarray:
    as_bytes = np.rint(255 * pixels).astype(np.uint8).transpose(0, 2, 3, 1)
    return objects(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).resize(size) for image in as_bytes)
