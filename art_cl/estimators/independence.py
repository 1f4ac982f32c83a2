"""A certificate is about one sample, so its answer may depend neither on chance nor on the rest of its batch."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import nn

from art_cl.data.lazy import at_once, some_of
from art_cl.errors import InputError
from art_cl.seeds import seeded
from art_cl.training.anatomy import embeds
from art_cl.training.network import SILENCED

TIE = 2**-12
"""An answer is sure if each output could be off by this share of the largest: 4,096 times float32's rounding."""

NOT_REPEATABLE = (
    "The classifier's answer to a sample depends on chance or on the rest of its batch, so it cannot be certified; "
    "remove the random steps from prediction, scale each sample by itself, and give BatchNorm running statistics."
)
_TRIED_ALONE = 12
_FAR = 1e4  # times the data's largest value


def check_independent(outputs: Callable[[np.ndarray], np.ndarray], model: nn.Module, x: np.ndarray) -> None:
    """Refuse a model whose `outputs` for some of `x` differ when those are alone, in a full batch, or beside outliers.

    Real samples are often too alike to show it: most batches of images have the same maximum.
    """
    device = next(model.parameters(), torch.empty(0)).device
    x = some_of(x)
    tried = x[_unlike_each_other(x)]
    with seeded(1, device):
        in_full_batch = outputs(np.concatenate([tried, x[: max(1, at_once(x) - len(tried))]]))[: len(tried)]
    if not np.isfinite(in_full_batch).all():
        raise InputError("The classifier's outputs are NaN or infinite, so nothing can be certified.")
    with seeded(2, device):
        try:
            others = [np.concatenate([outputs(sample[None]) for sample in tried])]
        except ValueError as error:  # as BatchNorm without running statistics raises
            raise InputError(NOT_REPEATABLE) from error
        for outlier in () if embeds(model) else _outliers(tried):  # an index out of range would end a CUDA process
            with suppress(ValueError, IndexError, RuntimeError, AssertionError):  # a refusal is no wrong answer
                others.append(outputs(np.concatenate([outlier, tried, outlier]))[1:-1])
    if not all(agree(other, in_full_batch) for other in others):
        raise InputError(NOT_REPEATABLE)


def tolerance(outputs: np.ndarray) -> np.ndarray:
    return TIE * np.abs(outputs).max(axis=1, keepdims=True, initial=1.0, where=outputs != SILENCED)


def agree(outputs: np.ndarray, expected: np.ndarray) -> bool:
    return outputs.shape == expected.shape and bool((np.abs(outputs - expected) <= tolerance(expected) / 2).all())


def _unlike_each_other(x: np.ndarray) -> np.ndarray:
    """The indices of some samples from all over `x`, and of those with the most extreme values."""
    features = tuple(range(1, x.ndim))
    extremes = [pick(one) for one in (x.min(features), x.max(features)) for pick in (np.argmin, np.argmax)]
    return np.unique([*np.linspace(0, len(x) - 1, _TRIED_ALONE).astype(int), *extremes])


def _outliers(x: np.ndarray) -> Iterator[np.ndarray]:
    far = _FAR * max(1.0, float(np.abs(x).max()))
    return (np.full((1, *x.shape[1:]), value, np.result_type(x, np.float32)) for value in (0.0, far, -far))
