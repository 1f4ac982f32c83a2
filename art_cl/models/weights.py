"""Users' trained weights: finding, in whatever their trainer saved, those that fit their model."""

import copy
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.data.normalisation import Normalisation, normalisation_of
from art_cl.data.readers import some
from art_cl.errors import InputError
from art_cl.files import path_and_key
from art_cl.models.checkpoint_files import configuration_of, read_checkpoint
from art_cl.models.hubs import library_errors
from art_cl.models.image_networks import WholeClassifier
from art_cl.models.text_classifiers import WholeTextClassifier

_OPTIONAL = ("num_batches_tracked", "_extra_state")
_NO_PART_OF_THE_MODEL = re.compile(
    r"n_averaged$|[^.]*(loss|criterion|metric|optimi[sz]er|scheduler|scaler|rng|callbacks|loops)[^.]*\.", re.IGNORECASE
)
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|shadow)(?![a-z])|averaged_(model|state)", re.IGNORECASE)
_MEAN = re.compile(r"(.*\.)?((?:image|img|pixel|input|data|norm|normalize)_)?mean")


@dataclass(frozen=True, eq=False)
class Weights:
    """`tensors` and `settings` are by dotted key. `key` is the user's choice among several sets of weights."""

    name: str
    tensors: dict[str, Tensor]
    settings: dict[str, Any]
    fingerprint: str
    key: str | None = None

    @classmethod
    def read(cls, name: str) -> Self:
        """From `PATH`, or `PATH:KEY`."""
        path, key = path_and_key(name)
        content, fingerprint = read_checkpoint(path)
        tensors = {_uncompiled(own): value for own, value in content.items() if isinstance(value, Tensor)}
        if not tensors:
            raise InputError(f"{name} holds no state dict.")
        return cls(str(path), tensors, content | configuration_of(path), fingerprint + f":{key}" * bool(key), key)

    def fitted_to(self, model: nn.Module) -> Self:
        """With only the tensors of this model, under its own keys."""
        model = _owner(model)
        wanted = {_uncompiled(key): own for key, own in model.state_dict(keep_vars=True).items()}
        candidates = self._candidates(model, wanted)
        fitting = {prefix: state for prefix, state in candidates if not _lacking(wanted, state)}
        if not fitting:
            lacking = min((_lacking(wanted, state) for _, state in candidates), key=len)
            raise self._misfit(f": they lack {some(lacking, 3)}, and hold {some(list(self.tensors), 3)}")
        prefix = self._chosen(fitting, wanted)
        state = fitting[prefix]
        self._check_nothing_is_left_over(prefix, state, wanted, list(fitting))
        for key in filter(state.__contains__, wanted):
            if state[key].shape != wanted[key].shape and not key.endswith(_OPTIONAL):
                raise self._misfit(
                    f": {key} has the shape {tuple(state[key].shape)}, not {tuple(wanted[key].shape)}; "
                    "if the model knows more classes than the data hold, list all with --classes"
                )
        others = {key: value for key, value in self.settings.items() if key.removeprefix(prefix) not in wanted}
        small = {key: value for key, value in others.items() if not isinstance(value, Tensor) or _is_vector(value)}
        return replace(self, tensors={key: state[key] for key in wanted if key in state}, settings=small, key=None)

    def load_into(self, model: nn.Module) -> None:
        owner, tensors = _owner(model), self.fitted_to(model).tensors
        keys = (key for key in owner.state_dict() if _uncompiled(key) in tensors)
        owner.load_state_dict({key: tensors[_uncompiled(key)] for key in keys}, strict=False)

    @property
    def normalisation(self) -> Normalisation | None:
        """That of the inputs, where the checkpoint states it."""
        if self.settings.get("do_normalize") is False:
            return None
        for key, mean in self.settings.items():
            deviation = self.settings.get(key.removesuffix("mean") + "std")
            if _MEAN.fullmatch(key) and mean is not None and deviation is not None:
                with suppress(InputError):
                    return normalisation_of([np.asarray(one).tolist() for one in (mean, deviation)])
        return None

    def _candidates(self, model: nn.Module, wanted: Mapping[str, Tensor]) -> list[tuple[str, dict[str, Tensor]]]:
        """The tensors under each prefix that trainers and wrappers may have put before the model's keys."""
        ends = [f".{key}" for key in (*list(wanted)[:2], *list(wanted)[-2:])]
        found = (f".{key}".removesuffix(end)[1:] for key in self.tensors for end in ends if f".{key}".endswith(end))
        prefixes = dict.fromkeys(["", *(f"{prefix}." for prefix in found if prefix)])
        candidates = [(prefix, _under(prefix, self.tensors)) for prefix in prefixes]
        if all(_lacking(wanted, state) for _, state in candidates):
            candidates += [("", state) for state in self._as_transformers_loads_them(model)]
        return candidates

    def _as_transformers_loads_them(self, model: nn.Module) -> list[dict[str, Tensor]]:
        """transformers renames keys as it saves, and only its own loading undoes that."""
        part: Any
        for name, part in model.named_modules():
            if hasattr(part, "from_pretrained") and hasattr(part, "config"):
                with library_errors(f"The weights in {self.name} do not fit the model"):
                    loaded, report = type(part).from_pretrained(
                        None, config=copy.deepcopy(part.config), state_dict=dict(self.tensors), output_loading_info=True
                    )
                state = {key: one for key, one in loaded.state_dict().items() if key not in report["missing_keys"]}
                state |= dict.fromkeys(report["unexpected_keys"], torch.empty(0))
                return [{_uncompiled(f"{name}.{key}".removeprefix(".")): one for key, one in state.items()}]
        return []

    def _chosen(self, fitting: dict[str, dict[str, Tensor]], wanted: Mapping[str, Tensor]) -> str:
        """A prefix. Where the file holds several versions of the model, only its owner knows which one is served."""
        if self.key is not None:
            if named := [prefix for prefix in fitting if prefix.startswith(f"{self.key}.") or prefix == self.key]:
                return min(named, key=len)
            raise self._misfit(f" under the key {self.key!r}, but under {some([one[:-1] for one in fitting])}")
        alike = [prefix for prefix, state in fitting.items() if _has_shapes_of(wanted, state)] or list(fitting)
        first = min(alike, key=len)
        own = fitting[first]
        rivals = [prefix for prefix in alike if not _are_equal(own, fitting[prefix], wanted)]
        if rivals:
            choices = " or ".join(f"{self.name}:{prefix[:-1]}" for prefix in (first, *rivals))
            raise InputError(f"{self.name} holds several sets of weights, as with EMA; give --weights {choices}.")
        known = {prefix + key for prefix in alike for key in wanted}
        for key, tensor in self.tensors.items():
            if key not in known and _AVERAGED.search(key) and not _is_vector(tensor):
                raise InputError(
                    f"{self.name} also holds averaged weights, such as {key!r}; save the model that you serve as a "
                    f"state dict, or give --weights {self.name}:{first[:-1]} for the plain weights."
                )
        return first

    def _check_nothing_is_left_over(
        self, prefix: str, state: Mapping[str, Tensor], wanted: Mapping[str, Tensor], fitting: list[str]
    ) -> None:
        """Layers that the model lacks mean that it is not the one that was trained."""
        versions = tuple(other for other in fitting if other != prefix and other.startswith(prefix))
        spare = [key for key in state if key not in wanted and not (prefix + key).startswith(versions)]
        if self.key is None and prefix:  # and the layers beside it, in a Lightning module
            parent = prefix[:-1].rpartition(".")[0]
            beside = _under(f"{parent}." * bool(parent), self.tensors)
            inside = tuple(other.removeprefix(f"{parent}.") for other in fitting)
            spare += [key for key, one in beside.items() if not key.startswith(inside) and not _is_vector(one)]
        for_itself = (key for key in spare if not _NO_PART_OF_THE_MODEL.match(key) and not _AVERAGED.search(key))
        if layers := [key for key in for_itself if not _MEAN.fullmatch(re.sub("std$", "mean", key))]:
            raise self._misfit(f", which has no {some(layers, 3)}")

    def _misfit(self, how: str) -> InputError:
        return InputError(f"The weights in {self.name} do not fit the model{how}.")


def library_of(folder: Path) -> str | None:
    """`hf` or `timm`, if this folder describes a model of that library."""
    settings = configuration_of(folder) if folder.is_dir() else {}
    return "hf" if "model_type" in settings else "timm" if "architecture" in settings else None


def stated_classes(name: str) -> tuple[str, ...]:
    """In the order of the outputs, where a transformers or timm folder names them."""
    settings = configuration_of(path_and_key(name)[0])
    by_output = {int(key.partition(".")[2]): label for key, label in settings.items() if key.startswith("id2label.")}
    return tuple(map(str, settings.get("label_names") or map(by_output.get, sorted(by_output))))


def plain_state(model: nn.Module) -> dict[str, Tensor]:
    """A state dict for the user's own model."""
    state = _owner(model).state_dict()
    return {key: one.to("cpu", copy=True, memory_format=torch.contiguous_format) for key, one in state.items()}


def _owner(model: nn.Module) -> nn.Module:
    return model.network if isinstance(model, WholeClassifier | WholeTextClassifier) else model


def _uncompiled(key: str) -> str:
    return key.replace("_orig_mod.", "")


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _lacking(wanted: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> list[str]:
    given = {wanted[key] for key in wanted.keys() & state.keys()}  # a tied weight may be stored once
    return [key for key, own in wanted.items() if own not in given and not key.endswith(_OPTIONAL)]


def _has_shapes_of(wanted: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> bool:
    return all(state[key].shape == wanted[key].shape for key in wanted.keys() & state.keys())


def _are_equal(first: Mapping[str, Tensor], second: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> bool:
    return first is second or all(first[key].equal(second[key]) for key in wanted.keys() & first.keys() & second.keys())


def _is_vector(tensor: Tensor) -> bool:
    return tensor.squeeze().ndim < 2
