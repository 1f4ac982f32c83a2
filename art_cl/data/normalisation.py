"""The mean and deviation that a model's inputs were normalised with, as `--normalise` states them."""

import re
from typing import Any, NamedTuple

import numpy as np

from art_cl.errors import InputError


class Normalisation(NamedTuple):
    """One number of each for all values, or one for each channel or column."""

    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)

    def __str__(self) -> str:
        named = (name for name, usual in USUAL.items() if usual == self)
        return next(named, "/".join(",".join(map(str, numbers)) for numbers in self))

    def shaped(self, input_shape: tuple[int, ...]) -> list[np.ndarray]:
        """The mean and the deviation, to broadcast over samples with their channels first."""
        if not self.fits(input_shape):
            raise InputError(f"--normalise {self} does not fit samples of shape {input_shape}.")
        return [np.reshape(numbers, (-1, *[1] * (len(input_shape) - 1))) for numbers in self]

    def fits(self, input_shape: tuple[int, ...]) -> bool:
        return all(len(numbers) in (1, input_shape[0]) for numbers in self)


USUAL = {
    "none": Normalisation(),
    "imagenet": Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "clip": Normalisation((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "cifar10": Normalisation((0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)),
    "cifar100": Normalisation((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
    "mnist": Normalisation((0.1307,), (0.3081,)),
}


def usual_normalisations(values: np.ndarray, are_pixels: bool) -> list[Normalisation]:
    """Those that people commonly give such samples, their own mean and deviation among them."""
    axes = (0, *range(2, values.ndim)) if values.ndim > 2 or not are_pixels else None
    mean, deviation = (np.ravel(one) for one in (values.mean(axes), values.std(axes)))
    own = Normalisation(_four_digits(mean), _four_digits(np.where(deviation > 0, deviation, 1)))
    named = [*USUAL.values(), Normalisation((0.5,), (0.5,))] if are_pixels else [USUAL["none"]]
    return [one for one in (*named, own) if one.fits(values.shape[1:])]


def _four_digits(numbers: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{number:.4g}") for number in numbers)


def normalisation_of(given: Any) -> Normalisation:
    """From a name in `USUAL`, from text such as `0.5,0.5,0.5/0.2,0.2,0.2`, or from a pair of means and deviations."""
    if isinstance(given, str) and given.strip().lower() in USUAL:
        return USUAL[given.strip().lower()]
    try:
        pair = [re.findall(r"[^\s,()\[\]]+", half) for half in given.split("/")] if isinstance(given, str) else given
        mean, deviation = (np.array(numbers, dtype=float).ravel() for numbers in pair)
        if mean.size and np.isfinite([*mean, *deviation]).all() and deviation.min() > 0:
            return Normalisation(tuple(mean.tolist()), tuple(deviation.tolist()))
    except (ValueError, TypeError):
        pass
    raise InputError(
        f"--normalise must be one of {', '.join(USUAL)}, or means and deviations such as 0.5,0.5,0.5/0.2,0.2,0.2, "
        f"not {given!r}."
    )
