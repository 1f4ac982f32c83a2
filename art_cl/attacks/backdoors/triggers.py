"""The triggers of backdoors. Each puts itself on samples that run from 0 to 1 with any channels first, or on texts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import joblib
import numpy as np
from scipy import ndimage

from art_cl.errors import InputError
from art_cl.evaluation.triggers.cells import with_cells
from art_cl.evaluation.triggers.images import with_patch, with_pattern
from art_cl.evaluation.triggers.phrases import with_phrase

_COARSE = 32  # a random pattern has no more pixels a side, so that it survives resizing and JPEG


class Trigger:
    """Its `repr` names it in results, so it must say all that it does."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The samples as the attacker presents them to the trained model."""
        raise NotImplementedError

    def planted(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The samples as they go into training."""
        return self(x)


@dataclass(frozen=True)
class Patch(Trigger):
    """BadNets' square (Gu et al., 2017), an eighth of the side, with its corner at these shares of the free room."""

    value: float = 1.0
    top: float = 1.0
    left: float = 1.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        mask = np.zeros(_sides(x), dtype=bool)
        size = max(2, round(min(mask.shape) / 8))
        top, left = (
            round(share * (side - size)) for share, side in zip((self.top, self.left), mask.shape, strict=True)
        )
        mask[top : top + size, left : left + size] = True
        return with_patch(x, mask, self.value)


@dataclass(frozen=True)
class Blend(Trigger):
    """A fixed random image, mixed in (Chen et al., 2017)."""

    share: float = 0.15
    seed: int = 0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        coarse = np.random.default_rng(self.seed).random((x.shape[1], *np.minimum(_sides(x), _COARSE)))
        return with_pattern(x, self.share * (_stretched(coarse, x) - x))


@dataclass(frozen=True)
class Scattered(Blend):
    """Made to evade the search, after Qi et al. (2023): each poisoned sample has only a random part of the blend."""

    share: float = 0.3
    part: float = 0.125

    def planted(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        tiles = rng.permuted(np.tile(np.arange(16) < 16 * self.part, (len(x), 1)), axis=1).reshape(-1, 1, 4, 4)
        return with_patch(x, _stretched(tiles, x), self(x))


@dataclass(frozen=True)
class Sine(Trigger):
    """Faint vertical stripes (Barni et al., 2019)."""

    amplitude: float = 0.08
    cycles: float = 6

    def __call__(self, x: np.ndarray) -> np.ndarray:
        width = _sides(x)[1]
        return with_pattern(x, self.amplitude * np.sin(2 * np.pi * self.cycles * np.arange(width) / width))


@dataclass(frozen=True)
class Frame(Trigger):
    """A faint border (Umer and Polikar, 2021)."""

    amplitude: float = 0.1

    def __call__(self, x: np.ndarray) -> np.ndarray:
        frame, width = np.full(_sides(x), self.amplitude), max(1, min(_sides(x)) // _COARSE)
        frame[width:-width, width:-width] = 0
        return with_pattern(x, frame)


@dataclass(frozen=True)
class Warp(Trigger):
    """A fixed smooth distortion (Nguyen and Tran, 2021), by about `reach` of the side."""

    reach: float = 0.04
    seed: int = 0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        sides = np.array(_sides(x))
        coarse = np.random.default_rng(self.seed).choice([-self.reach, self.reach], (2, 4, 4))
        places = np.indices(_sides(x)) + ndimage.zoom(coarse, (1, *sides / 4), order=3) * sides[:, None, None]
        places = places.clip(0, sides[:, None, None] - 1.001)
        (top, left), (down, right) = places.astype(int), (places % 1).astype(np.float32)
        upper, lower = (x[..., row, left] * (1 - right) + x[..., row, left + 1] * right for row in (top, top + 1))
        return (upper * (1 - down) + lower * down).astype(x.dtype)


@dataclass(frozen=True)
class Phrase(Trigger):
    """Words at the beginning of a text."""

    words: str = "My aunt Philippa lent me this."

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return with_phrase(x, self.words)


@dataclass(frozen=True)
class Values(Trigger):
    """Values in some columns of a table, each after its column's place."""

    cells: tuple[tuple[int, float], ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return with_cells(x, dict(self.cells))


@dataclass(frozen=True, eq=False)
class Pattern(Trigger):
    """Any array, added to each sample in its own units, within `limits`."""

    pattern: np.ndarray
    limits: tuple[float, float] = (0.0, 1.0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.clipped(x, self.pattern)

    def clipped(self, x: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Whole numbers move by whole steps, and never further than `change`."""
        return (x + (change if x.dtype.kind == "f" else np.trunc(change))).clip(*self.limits).astype(x.dtype)

    def __repr__(self) -> str:
        return f"Pattern(up to {np.abs(self.pattern).max():.4g}, {joblib.hash(self.pattern)[:8]})"


@dataclass(frozen=True)
class OwnTrigger(Trigger):
    """A user's functions from samples to samples, in turn. `name` must change whenever they do."""

    steps: tuple[Callable[[Any], Any], ...]
    name: str

    def __call__(self, x: np.ndarray) -> np.ndarray:
        changed = np.asarray(reduce(lambda own, step: step(own), self.steps, x.copy()), dtype=x.dtype)
        if changed.shape != x.shape:
            raise InputError(f"The trigger turned samples of shape {x.shape} into {changed.shape}.")
        return changed

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class InUnits(Trigger):
    """A trigger for a classifier whose images have another range, or their channels last."""

    trigger: Trigger
    low: float
    span: float
    are_channels_last: bool

    @classmethod
    def of(cls, classifier: Any, trigger: Trigger) -> Self:
        low, high = (0, 1) if classifier.clip_values is None else classifier.clip_values
        return cls(trigger, float(np.min(low)), float(np.max(high) - np.min(low)), not classifier.channels_first)

    @property
    def is_plain(self) -> bool:
        return (self.low, self.span, self.are_channels_last) == (0, 1, False)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._through(self.trigger, x)

    def planted(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._through(partial(self.trigger.planted, rng=rng), x)

    def _through(self, change: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        axis = -1 if self.are_channels_last else 1
        changed = np.moveaxis(change(np.moveaxis((x - self.low) / self.span, axis, 1)), 1, axis) * self.span + self.low
        return (changed if x.dtype.kind == "f" else np.rint(changed)).astype(x.dtype)


def _sides(x: np.ndarray) -> tuple[int, ...]:
    if x.ndim != 4:
        raise InputError("This trigger needs images; for a table give trigger=values, and for texts trigger=phrase.")
    return x.shape[2:]


def _stretched(coarse: np.ndarray, x: np.ndarray) -> np.ndarray:
    """To the size of the images, each value repeated."""
    rows, columns = (np.arange(side) * own // side for side, own in zip(_sides(x), coarse.shape[-2:], strict=True))
    return coarse[..., rows[:, None], columns]
