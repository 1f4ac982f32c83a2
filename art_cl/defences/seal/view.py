"""How regions see a sample. The first seal fixes it for all, so a sample is described once however many there are."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from art_cl.data.lazy import blocks_of
from art_cl.errors import InputError
from art_cl.estimators.frozen import Frozen
from art_cl.estimators.member import Member
from art_cl.estimators.preprocessing import to_tensor
from art_cl.models.pretrained import frozen_backbones
from art_cl.training.anatomy import stepped_weights, takes_tokens
from art_cl.training.batches import SAMPLES_AT_ONCE

FEATURE_KINDS = ("auto", "inputs", "backbone", "words")
_POOLED_VALUES = 1024
_WORD_BINS = 4096


@dataclass(frozen=True, eq=False)
class View:
    """`backbone` is a frozen copy, of which the view reads what the layer of its `weight`-th weight is given."""

    features: str
    channels_first: bool
    backbone: Frozen | None = None
    weight: int = 0
    low: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0

    @classmethod
    def fit(cls, features: str, member: Member, frozen: Frozen, x: np.ndarray) -> Self:
        view = cls(chosen_features(features, member, x), member.preprocessing.channels_first)
        if view.features == "words":
            return view
        if view.features == "backbone":
            first, _ = _first_to_run(frozen, _trained(member), to_tensor(x[:2], frozen.network.device))
            view = replace(view, backbone=frozen, weight=first)
        elif (clip_values := member.preprocessing.clip_values) is not None and np.size(clip_values[0]) == 1:
            low, high = np.ravel(clip_values).tolist()
            return replace(view, low=low, scale=1 / (high - low))
        # A table's columns each have a unit. Pixels and features share one, lest a dead one's noise be blown up.
        values, axis = view._values(x[: 4 * SAMPLES_AT_ONCE]), 0 if view.features == "inputs" and x.ndim == 2 else None
        span = np.ptp(values.astype(float), axis=axis)
        return replace(view, low=values.min(axis=axis), scale=1 / np.where(span > 0, span, span.max() or 1.0))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Samples of unit length. A last feature that is 1 before that keeps a trace of their size."""
        values = self._values(x)
        z = np.empty((len(values), values.shape[1] + 1))
        z[:, -1] = 1
        np.subtract(values, self.low, out=z[:, :-1], dtype=float)
        if np.any(self.scale != 1):
            z[:, :-1] *= self.scale
        lengths = np.sqrt(np.einsum("ij,ij->i", z, z))
        return np.multiply(z, 1 / lengths[:, None], out=np.empty(z.shape, np.float32))

    def _values(self, x: np.ndarray) -> np.ndarray:
        first, *others = map(self._of_block, blocks_of(x))
        return np.concatenate([first, *others]) if others else first

    def _of_block(self, x: np.ndarray) -> np.ndarray:
        if self.features == "words":
            return _words_in(x)
        if self.backbone is None:
            rows = to_tensor(x, torch.device("cpu"))
            return pooled(rows if self.channels_first or x.ndim != 4 else rows.permute(0, 3, 1, 2)).numpy()
        batches = to_tensor(x, self.backbone.network.device).split(SAMPLES_AT_ONCE)
        read = (_first_to_run(self.backbone, [self.weight], batch)[1] for batch in batches)
        return np.concatenate([pooled(batch.cpu()).numpy() for batch in read])

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: np.array(getattr(self, name), dtype=float, ndmin=1) for name in ("low", "scale")}
        return vars(self) | arrays | {"backbone": self.backbone and self.backbone.state_dict()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], like: Member) -> Self:
        return replace(cls(**state), backbone=state["backbone"] and Frozen.from_state_dict(state["backbone"], like))


def chosen_features(features: str, member: Member, x: np.ndarray) -> str:
    """`auto` takes words for tokens, the backbone if most weights are frozen, and otherwise the inputs."""
    has_tokens = takes_tokens(member.model, to_tensor(x[:1], member.device))
    sizes, trained = [weight.numel() for weight in member.model.parameters()], _trained(member)
    is_scripted = any(isinstance(layer, torch.jit.ScriptModule) for layer in member.model.modules())
    is_pretrained = bool(frozen_backbones(member.model))
    has_backbone = is_pretrained or (0 < len(trained) < len(sizes) and not is_scripted)
    if features == "words" and not has_tokens:
        raise InputError("A seal can go by words only if the model reads tokens.")
    if features == "backbone" and not has_backbone:
        raise InputError("A seal can go by a backbone only if the model has frozen layers before trainable ones.")
    if features != "auto":
        return features
    is_mostly_frozen = is_pretrained or (has_backbone and sum(sizes[place] for place in trained) < sum(sizes) / 2)
    return "words" if has_tokens else "backbone" if is_mostly_frozen else "inputs"


def _trained(member: Member) -> list[int]:
    """The places, among the model's weights, of those that training moves."""
    weights = list(member.model.parameters())
    stepped = set(weights) if member.optimizer is None else stepped_weights(member.optimizer)
    return [place for place, weight in enumerate(weights) if weight.requires_grad and weight in stepped]


@contextmanager
def layer_inputs(model: nn.Module, places: list[int]) -> Iterator[list[tuple[int, Tensor]]]:
    """Of the weights at these places, notes the one whose layer runs first, and what that layer is given."""
    weights, seen = list(model.parameters()), list[tuple[int, Tensor]]()
    place_of = {id(weights[place]): place for place in places}

    def note(layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        own = [place_of[id(weight)] for weight in layer.parameters(recurse=False) if id(weight) in place_of]
        if own and not seen and arguments and isinstance(arguments[0], Tensor):
            seen.append((own[0], arguments[0].clone()))

    with ExitStack() as hooks:
        for layer in model.modules():
            hooks.enter_context(layer.register_forward_pre_hook(note))
        yield seen


def _first_to_run(frozen: Frozen, places: list[int], x: Tensor) -> tuple[int, Tensor]:
    with layer_inputs(frozen.network.model, places) as seen, torch.no_grad(), torch.compiler.set_stance("force_eager"):
        frozen.forward(x)
    if not seen or len(seen[0][1]) != len(x):
        raise InputError("The backbone's features cannot be found in this model; seal it with features=inputs.")
    return seen[0]


def pooled(rows: Tensor) -> Tensor:
    """Flat samples. Large images and long sequences are first averaged down, which keeps the regions small."""
    if rows.ndim in (3, 4) and math.prod(rows.shape[1:]) > _POOLED_VALUES:
        if rows.ndim == 4:
            side = max(1, math.isqrt(_POOLED_VALUES // rows.shape[1]))
            size = min(side, rows.shape[2]), min(side, rows.shape[3])
        else:
            size = max(1, _POOLED_VALUES // rows.shape[2]), rows.shape[2]
        rows = functional.adaptive_avg_pool2d(rows.double(), size)
    return rows.flatten(1)


def _words_in(tokens: np.ndarray) -> np.ndarray:
    """Which tokens occur in each sample, wherever and however often."""
    occurs = np.zeros((len(tokens), _WORD_BINS), dtype=np.float32)
    np.put_along_axis(occurs, tokens.reshape(len(tokens), -1).astype(np.int64) % _WORD_BINS, 1, axis=1)
    return occurs
