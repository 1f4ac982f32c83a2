"""Image classifiers of the transformers and timm libraries, behind the libraries' own processors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from art_cl.data.readers.pixels import on_all_cores
from art_cl.data.scale import channels_first
from art_cl.data.split import kind_of
from art_cl.errors import InputError
from art_cl.models.inference import fast_inference
from art_cl.predictors.numbers import as_bytes
from art_cl.predictors.predictor import Predictor

_IMAGES_AT_ONCE = {"cpu": 8}


def image_predictor(name: str, network: Any, folder: Path, **described: Any) -> Predictor:
    """`folder` holds the processor of a transformers network."""
    device = next(network.parameters()).device
    network = network.eval().to(memory_format=torch.channels_last)  # convolutions run faster so

    def forward(pixels: Tensor) -> Any:
        with fast_inference(device):
            return network(pixels.to(device, memory_format=torch.channels_last))

    size = _IMAGES_AT_ONCE.get(device.type)
    return Predictor(name, forward, _processor_of(network, folder), size, device=str(device), **described)


@dataclass(frozen=True)
class _Processor:
    """Equal for equal `settings`, so that two models share its work."""

    settings: str
    process: Callable[[list[Image.Image]], Tensor] = field(compare=False)

    def __call__(self, x: np.ndarray) -> Tensor:
        return self.process([as_bytes(image) for image in (x if kind_of(x) == "images" else _as_images(x))])


def _processor_of(network: Any, folder: Path) -> _Processor:
    if hasattr(network, "pretrained_cfg"):
        from timm.data import create_transform, resolve_model_data_config

        transform = create_transform(**resolve_model_data_config(network))
        return _Processor(repr(transform), lambda images: torch.stack(on_all_cores(transform, images)))
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return _Processor(repr(processor), lambda images: processor(images, return_tensors="pt")["pixel_values"])


def _as_images(x: np.ndarray) -> list[Image.Image]:
    if x.ndim < 3 or x.min() < 0 or x.max() > 255:
        raise InputError("An image model needs image files, or arrays of bytes or of values from 0 to 1.")
    pixels = np.rint(255 * x) if x.dtype.kind == "f" and x.max() <= 1 else x
    pixels = channels_first(pixels.astype(np.uint8), None, "the data").transpose(0, 2, 3, 1)
    return [Image.fromarray(image[..., 0] if image.shape[2] == 1 else image) for image in pixels]
