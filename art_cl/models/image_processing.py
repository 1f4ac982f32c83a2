"""What a pretrained network's own image processor does, as a differentiable function of images from 0 to 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

Size = tuple[int, int]
"""Height and width."""

_LARGEST_GAP = 0.02  # from the processor's own output, which is rounded to bytes, as a share of that output's range


@dataclass(frozen=True)
class ImageProcessing:
    """Resize, cut out the centre, normalise, and order the channels.

    :param resize: a size, or the length of the shorter side, or None to keep the size.
    :param resample: one of Pillow's filters.
    :param mean: for each channel, on the scale of 0 to 1, as is `deviation`.
    :param rounds_up: whether a margin of odd width may leave its larger half before the crop, as in torchvision.
    """

    resize: Size | int | None
    resample: int
    crop: Size | None
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    is_bgr: bool = False
    rounds_up: bool = False

    @classmethod
    def of_transformers(cls, processor: Any) -> Self:
        def is_on(step: str) -> bool:
            return bool(getattr(processor, f"do_{step}", False))

        resize = _size(processor.size) if is_on("resize") else None
        crop = _size(processor.crop_size) if is_on("center_crop") else None
        if isinstance(resize, int) and (share := getattr(processor, "crop_pct", None)):  # ConvNeXt's and ResNet's
            resize, crop = (int(resize / share), resize) if resize < 384 else ((resize, resize), None)
        if isinstance(resize, int) and type(processor).__name__.startswith("Levit"):
            resize = int(256 / 224 * resize)
        white = 255 * (processor.rescale_factor if is_on("rescale") else 1)
        mean, deviation = (processor.image_mean, processor.image_std) if is_on("normalize") else (0, 1)
        if getattr(processor, "include_top", False):  # EfficientNet's divides by the deviation twice
            deviation = np.multiply(deviation, processor.image_std)
        processing = cls(
            resize=resize,
            resample=int(processor.resample),
            crop=(crop, crop) if isinstance(crop, int) else crop,
            mean=tuple(np.broadcast_to(mean, 3) / white),
            deviation=tuple(np.broadcast_to(deviation, 3) / white),
            is_bgr=is_on("flip_channel_order"),
        )
        return processing._checked(lambda image: processor(image, return_tensors="pt")["pixel_values"][0])

    @classmethod
    def of_timm(cls, network: Any) -> Self:
        from timm.data import create_transform, resolve_model_data_config

        usual = resolve_model_data_config(network)
        height, width = usual["input_size"][1:]
        larger = math.floor(height / usual["crop_pct"]), math.floor(width / usual["crop_pct"])
        processing = cls(
            resize=larger if usual["crop_mode"] == "squash" else larger[0],
            resample=Image.Resampling[usual["interpolation"].upper()],
            crop=(height, width),
            mean=tuple(usual["mean"]),
            deviation=tuple(usual["std"]),
            rounds_up=True,
        )
        return processing._checked(create_transform(**usual))

    def __call__(self, x: Tensor) -> Tensor:
        """From grey or colour images, shape (n, channels, height, width)."""
        resized = self._resized_size(*x.shape[2:])
        sides = zip(x.shape[2:], resized, self.crop or resized, strict=True)
        tall, wide = (_resizing(*side, self.resample, self.rounds_up, x.device).to(x.dtype) for side in sides)
        # As two products, since interpolate's own gradient is not repeatable on a GPU. Pillow clips after each.
        x = (tall @ (x @ wide.T).clamp(0, 1)).clamp(0, 1)
        x = (x - _by_channel(self.mean, x.device)) / _by_channel(self.deviation, x.device)
        return x.flip(1) if self.is_bgr else x

    def _resized_size(self, height: int, width: int) -> Size:
        if not isinstance(self.resize, int):
            return self.resize or (height, width)
        longer = int(self.resize * max(height, width) / min(height, width))
        return (self.resize, longer) if height <= width else (longer, self.resize)

    def _checked(self, processor: Callable[[Image.Image], Tensor]) -> Self:
        """Some processors have steps of their own. Features without those would be plausible, and wrong."""
        coarse = Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8))
        image = coarse.resize((83, 64), Image.Resampling.BILINEAR)
        pixels, expected = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255, processor(image)
        found, allowed = self(pixels)[0], _LARGEST_GAP * (expected.max() - expected.min())
        if found.shape != expected.shape or (found - expected).abs().max() > allowed:
            raise ValueError("its image processor does more than resize, crop and normalise")
        return self


def _size(stated: Any) -> Size | int:
    return (stated["height"], stated["width"]) if stated.get("height") else stated["shortest_edge"]


@lru_cache(maxsize=64)
def _resizing(old: int, resized: int, kept: int, resample: int, rounds_up: bool, device: torch.device) -> Tensor:
    """The matrix, shape (kept, old), that resizes one side and cuts out its centre. A larger crop pads with black."""
    matrix = Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, resized), Image.Resampling(resample))
    start = round((resized - kept) / 2) if rounds_up else (resized - kept) // 2
    return torch.tensor(np.array(matrix.crop((0, start, old, start + kept))), device=device)


@lru_cache(maxsize=64)
def _by_channel(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device).view(-1, 1, 1)
