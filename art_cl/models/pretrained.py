"""A pretrained backbone under a linear head. Resizing and normalisation are inside, so eps stays in pixels."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from art_cl.errors import InputError
from art_cl.models.feature_store import store_of
from art_cl.models.hubs import ImageNetwork, Source, source_of
from art_cl.models.small import Shape, channels_of
from art_cl.progress import Tick, silent

_ROWS_AT_ONCE = {"cpu": 8}
TEXT_SCALE = "a text is its embedding of unit length, moved from the range −1 to 1 into 0 to 1"


def hf(input_shape: Shape, nb_classes: int, name: str, frozen: bool = True) -> nn.Module:
    """A backbone of the transformers library, written hf:NAME or hf:FOLDER; for texts, a sentence encoder."""
    if len(input_shape) == 1 and source_of("hf", name).reads_texts:
        if not frozen:
            raise InputError("a sentence encoder is always frozen")
        return nn.Sequential(_Embeddings(), nn.Linear(input_shape[0], nb_classes))
    return _with_head(source_of("hf", name), input_shape, nb_classes, frozen)


def timm(input_shape: Shape, nb_classes: int, name: str, frozen: bool = True) -> nn.Module:
    """A backbone of the timm library, written timm:NAME or timm:FOLDER."""
    return _with_head(source_of("timm", name), input_shape, nb_classes, frozen)


def _with_head(source: Source, input_shape: Shape, nb_classes: int, frozen: bool) -> nn.Module:
    if channels_of(input_shape) not in (1, 3):
        raise InputError(f"it needs grey or colour images, but the rows have {input_shape[0]} channels")
    backbone = FrozenBackbone(source) if frozen else source.image_network().eval()
    with torch.no_grad():
        width = backbone(torch.zeros(1, *input_shape)).shape[1]
    return nn.Sequential(backbone, nn.Linear(width, nb_classes))


class FrozenBackbone(nn.Module):
    """It has no weights of its own: all copies share one network, which nothing trains and no file repeats."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source

    def extra_repr(self) -> str:
        return str(self.source)

    def forward(self, x: Tensor) -> Tensor:
        if not (x.requires_grad and torch.is_grad_enabled()):
            return torch.as_tensor(self.features(x.detach().cpu().numpy(), x.device, lasting=False)).to(x)
        # The activations of a few rows at a time, worked out again on the way back.
        network, size = _network(self.source, x.device), _ROWS_AT_ONCE.get(x.device.type, 128)
        return torch.cat([checkpoint(network, rows, use_reentrant=False) for rows in x.float().split(size)]).to(x)

    def features(self, x: np.ndarray, device: torch.device, lasting: bool = True, tick: Tick = silent) -> np.ndarray:
        precision = "bfloat16" if torch.is_autocast_enabled(device.type) else "float32"
        store = store_of(f"{self.source.fingerprint}-{precision}")
        return store.features(x.astype(np.float32, copy=False), partial(self._computed, device), lasting, tick)

    @torch.no_grad()
    def _computed(self, device: torch.device, x: np.ndarray) -> np.ndarray:
        batches = torch.tensor(x, device=device).split(_ROWS_AT_ONCE.get(device.type, 128))
        return torch.cat(list(map(_network(self.source, device), batches))).float().cpu().numpy()


def frozen_backbones(model: nn.Module) -> list[FrozenBackbone]:
    return [layer for layer in model.modules() if isinstance(layer, FrozenBackbone)]


def embedded(source: Source, texts: np.ndarray, device: torch.device, tick: Tick = silent) -> np.ndarray:
    """Each text as a vector of unit length."""

    def compute(some: np.ndarray) -> np.ndarray:
        return _encoder(source, device).encode(some.tolist(), normalize_embeddings=True, show_progress_bar=False)

    return store_of(f"{source.fingerprint}-texts").features(np.asarray(texts, dtype=object), compute, True, tick)


class _Embeddings(nn.Module):
    """Back from `TEXT_SCALE`, to values of about size 1."""

    def forward(self, x: Tensor) -> Tensor:
        return (2 * x - 1) * x.shape[1] ** 0.5


@cache
def _network(source: Source, device: torch.device) -> ImageNetwork:
    return source.image_network().requires_grad_(False).eval().to(device)


_encoder = cache(Source.sentence_encoder)
