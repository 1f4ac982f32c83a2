"""A pretrained backbone under a linear head. Resizing and normalisation are inside, so eps stays in pixels."""

from collections.abc import Collection
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from art_cl.errors import InputError
from art_cl.models.feature_store import store_of
from art_cl.models.hubs import Source, source_of
from art_cl.models.image_networks import ImageNetwork, StatesItsPreprocessing, WholeClassifier
from art_cl.models.inference import fast_inference
from art_cl.models.small import Shape, channels_of
from art_cl.models.text_classifiers import WholeTextClassifier
from art_cl.progress import Tick, silent

_SAMPLES_AT_ONCE = {"cpu": 4}


def hf(
    input_shape: Shape, nb_classes: int, name: str, frozen: bool = True, whole: bool = False, resize: bool = True
) -> nn.Module:
    """A backbone of the transformers library, written hf:NAME or hf:FOLDER; for texts, a sentence encoder.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :param name: a folder, or a name on the hub, which `NAME@REVISION` pins.
    :param frozen: train the head alone.
    :param whole: build the library's own classifier, without weights, to load yours into.
    :param resize: with `whole`, False leaves out the network's own resizing, cropping and normalising.
    :return: a module from images of 0 to 1, shape `(n, *input_shape)`, to logits.
    """
    if len(input_shape) == 1 and source_of("hf", name).reads_texts:
        if whole:
            classifier = WholeTextClassifier(source_of("hf", name), nb_classes)
            classifier.network.base_model.requires_grad_(not frozen)
            return classifier
        if not frozen:
            raise InputError("a sentence encoder is always frozen")
        return nn.Sequential(_Embeddings(), nn.Linear(input_shape[0], nb_classes))
    return _image_classifier("hf", name, input_shape, nb_classes, frozen, whole, resize)


def timm(
    input_shape: Shape, nb_classes: int, name: str, frozen: bool = True, whole: bool = False, resize: bool = True
) -> nn.Module:
    """A backbone of the timm library, written timm:NAME or timm:FOLDER.

    :param input_shape: of one sample, with any channels first.
    :param nb_classes: the number of outputs.
    :param name: a folder, or a name on the hub, which `NAME@REVISION` pins.
    :param frozen: train the head alone.
    :param whole: build the library's own classifier, without weights, to load yours into.
    :param resize: with `whole`, False leaves out the network's own resizing, cropping and normalising.
    :return: a module from images of 0 to 1, shape `(n, *input_shape)`, to logits.
    """
    return _image_classifier("timm", name, input_shape, nb_classes, frozen, whole, resize)


def _image_classifier(
    hub: str, name: str, input_shape: Shape, nb_classes: int, frozen: bool, whole: bool, resize: bool
) -> nn.Module:
    if channels_of(input_shape) not in (1, 3):
        raise InputError(f"it needs grey or colour images, but the samples have {input_shape[0]} channels")
    if whole:
        classifier = WholeClassifier(hub, name, nb_classes, resize).requires_grad_(not frozen)
        head = classifier.network.get_classifier() if hub == "timm" else classifier.network.classifier
        for part in head if isinstance(head, tuple) else [head]:
            part.requires_grad_(True)
        return classifier
    if not resize:
        raise InputError("a pretrained backbone needs its own preprocessing, so resize=false needs your --weights")
    source = source_of(hub, name)
    backbone = FrozenBackbone(source) if frozen else ImageNetwork(source)
    with torch.no_grad():
        width = backbone(torch.zeros(1, *input_shape)).shape[1]
    return nn.Sequential(backbone, nn.Linear(width, nb_classes))


class FrozenBackbone(StatesItsPreprocessing):
    """It has no weights of its own: all copies share one network, which nothing trains and no file repeats."""

    def __init__(self, source: Source, follows_processor: bool = True) -> None:
        super().__init__()
        self.source = source
        self.follows_processor = follows_processor
        self.precision = "float32"  # of features without a gradient

    def extra_repr(self) -> str:
        return str(self.source)

    def forward(self, x: Tensor) -> Tensor:
        if not (x.requires_grad and torch.is_grad_enabled()):
            return torch.as_tensor(self.features(x.detach().cpu().numpy(), x.device, lasting=False)).to(x)
        # The activations of a few samples at a time, worked out again on the way back.
        network = _network(self.source, self.follows_processor, x.device, torch.float32)
        size = _SAMPLES_AT_ONCE.get(x.device.type, 128)
        return torch.cat([checkpoint(network, rows, use_reentrant=False) for rows in x.float().split(size)]).to(x)

    def features(self, x: np.ndarray, device: torch.device, lasting: bool = True, tick: Tick = silent) -> np.ndarray:
        preprocessing = "processed" if self.follows_processor else "stretched"
        store = store_of(f"{self.source.fingerprint}-{preprocessing}-{self.precision}")
        return store.features(x.astype(np.float32, copy=False), partial(self._computed, device), lasting, tick)

    def _computed(self, device: torch.device, x: np.ndarray) -> np.ndarray:
        network = _network(self.source, self.follows_processor, device, getattr(torch, self.precision))
        batches = torch.tensor(x, device=device).split(_SAMPLES_AT_ONCE.get(device.type, 128))
        with torch.autocast(device.type, enabled=False), fast_inference(device):
            return torch.cat(list(map(network, batches))).float().cpu().numpy()


def is_backbone_under_a_head(keys: Collection[str]) -> bool:
    """Whether these are the keys of a model that `hf` or `timm` gave, and not those of a library's own classifier."""
    is_head_alone = len(keys) == 2 and all(key.endswith(("1.weight", "1.bias")) for key in keys)
    return is_head_alone or any(f".{key}".endswith((".0._extra_state", ".0.spread")) for key in keys)


def frozen_backbones(model: nn.Module) -> list[FrozenBackbone]:
    return [layer for layer in model.modules() if isinstance(layer, FrozenBackbone)]


class _Embeddings(nn.Module):
    """Back from the range 0 to 1, to values of about size 1."""

    def forward(self, x: Tensor) -> Tensor:
        return (2 * x - 1) * x.shape[1] ** 0.5


@lru_cache(maxsize=4)
def _network(source: Source, follows_processor: bool, device: torch.device, dtype: torch.dtype) -> ImageNetwork:
    network = ImageNetwork(source).requires_grad_(False).to(device)
    network.follows_processor = follows_processor
    network.network.to(dtype)
    return network
