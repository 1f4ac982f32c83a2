"""Samples to the array that a bare network takes: a torch module, an exported program or an ONNX graph."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from art_cl.data.normalisation import Normalisation, usual_normalisations
from art_cl.data.readers import some
from art_cl.data.readers.pixels import on_all_cores
from art_cl.data.scale import are_bytes, channels_first
from art_cl.data.split import kind_of, taken
from art_cl.errors import InputError
from art_cl.predictors.predictor import Predictor, as_numpy, decoded

_LOOKED_AT = 200
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class NumberInputs:
    """Pixels go to `model_range`, channels first; other numbers stay as they are. Then they are normalised.

    :param shape: of one sample, as the network takes it.
    :param white: the value of a white pixel in the samples; None if they are no pixels.
    :param left_out: columns of a table that the network does not get.
    :param is_stated: whether the user or the checkpoint has said how to scale the samples.
    """

    shape: tuple[int, ...]
    white: float | None = None
    channels: str | None = None
    left_out: tuple[str, ...] = ()
    model_range: tuple[float, ...] = ()
    normalisation: Normalisation = field(default_factory=Normalisation)
    is_stated: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, x: Any, slices: Sequence[str] = (), image_size: int | None = None, channels: str | None = None) -> Self:
        """From a look at the test samples. Columns of text that are `slices` are left out."""
        few, kind = decoded(taken(x, slice(None, None, max(1, x.shape[0] // _LOOKED_AT)))), kind_of(x)
        if kind == "texts":
            raise InputError("The samples are texts, which a bare network cannot take; give a function or a folder.")
        if kind == "images":
            return cls(_shape_of(few, image_size), 255)
        if kind == "table":
            words = tuple(name for name, dtype in x.dtypes.items() if dtype.kind not in "fiub")
            if others := [str(name) for name in words if str(name).casefold() not in map(str.casefold, slices)]:
                raise InputError(f"A bare network cannot take the text in {some(others)}; choose with --columns.")
            return cls((x.shape[1] - len(words),), left_out=words)
        if not isinstance(few, np.ndarray):
            return cls(x.shape[1:])
        are_pixels = x.ndim == 4 or (x.ndim == 3 and are_bytes([few])) or (x.dtype == np.uint8 and few.max() == 255)
        white = 255 if are_bytes([few]) else 1 if few.min() >= 0 and few.max() <= 1 else None
        shape = channels_first(few, channels, "the test set").shape[1:] if are_pixels else x.shape[1:]
        return cls(shape, white if are_pixels else None, channels)

    def __str__(self) -> str:
        low, high = self.model_range or (0, 1)
        scale = f"from {low:g} to {high:g}" if self.white else "as they stand"
        size = f" at {self.shape[2]}×{self.shape[1]} pixels" if len(self.shape) == 3 else ""
        return scale + size + f", normalised by {self.normalisation}" * (self.normalisation != Normalisation())

    def __call__(self, x: Any) -> np.ndarray:
        values = self._as_array(x)
        if not self.white and self.normalisation == Normalisation():
            return values
        (low, high), (mean, deviation) = self.model_range or (0, 1), self.normalisation.shaped(self.shape)
        scaled = values.astype(np.float32)
        scaled *= ((high - low) / self.white if self.white else 1) / deviation
        scaled += ((low if self.white else 0) - mean) / deviation
        return scaled

    def predictor(self, name: str, forward: Callable[[np.ndarray], Any], **others: Any) -> Predictor:
        batch_size = max(8, _VALUES_AT_ONCE // abs(int(np.prod(self.shape))))
        settings: Any = {"batch_size": batch_size, "inputs": str(self), "alternatives": self._alternatives} | others
        return Predictor(name, forward, self, **settings)

    def declared(
        self, name: str, forward: Callable[[np.ndarray], Any], shape: Sequence[int | None], **others: Any
    ) -> Predictor:
        """For a graph that declares the shape of its input, with None for a size that is free."""
        batch_size, *sizes = shape
        are_channels_last = len(sizes) == 3 and sizes[2] in (1, 3) and sizes[0] not in (1, 3)
        sizes = [sizes[2], *sizes[:2]] if are_channels_last else sizes
        own = self.shape if len(self.shape) == len(sizes) else [-1] * len(sizes)

        def padded(x: np.ndarray) -> Any:
            x = x.transpose(0, 2, 3, 1) if are_channels_last else x
            size = batch_size or max(2, len(x))  # torch.export takes a free size to be 2 or more
            spans = range(0, len(x), size)
            outputs = [as_numpy(forward(np.resize(x[start : start + size], (size, *x.shape[1:])))) for start in spans]
            return np.concatenate(outputs)[: len(x)]

        fitted = replace(self, shape=tuple(size or usual for size, usual in zip(sizes, own, strict=True)))
        return fitted.predictor(name, padded, **others)

    def _alternatives(self, x: Any) -> list[tuple[str, Self]]:
        if self.is_stated:
            return []
        plain = replace(self, normalisation=Normalisation())
        usual = usual_normalisations(plain(decoded(taken(x, slice(_LOOKED_AT)))).astype(float), bool(self.white))
        others = [(f"--normalise={one}", replace(self, normalisation=one)) for one in usual]
        others += [("--model-range 0,255", replace(plain, model_range=(0, 255)))] * bool(self.white)
        return [(flags, other) for flags, other in others if other != self]

    def _as_array(self, x: Any) -> np.ndarray:
        if kind_of(x) == "images":
            return np.stack(on_all_cores(lambda image: pixels_of(image, self.shape), x))
        if kind_of(x) == "table":
            numbers = x.drop(columns=list(self.left_out))
            return numbers.to_numpy(np.int64 if all(one.kind in "iu" for one in numbers.dtypes) else float)
        x = x if isinstance(x, np.ndarray) else x.toarray()
        return (channels_first(x, self.channels, "the data") if x.ndim == 4 else x).reshape(len(x), *self.shape)


def pixels_of(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """Bytes of that shape, with the channels first."""
    converted = as_bytes(image, "L" if shape[0] == 1 else "RGB")
    resized = converted.resize((shape[2], shape[1]), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(resized)).transpose(2, 0, 1)


def as_bytes(image: Image.Image, mode: str = "RGB") -> Image.Image:
    if image.mode.startswith(("I", "F")):
        raise InputError("Some images have more than 8 bits, and only you know their scale; give a function of yours.")
    return image if image.mode == mode else image.convert(mode)


def _shape_of(images: np.ndarray, side: int | None) -> tuple[int, int, int]:
    sizes = Counter(image.size for image in images)
    width, height = (side, side) if side else min(sizes, key=lambda size: (-sizes[size], size))
    are_grey = all(not np.ptp(np.asarray(as_bytes(image)), axis=2).any() for image in images)
    return 1 if are_grey else 3, height, width
