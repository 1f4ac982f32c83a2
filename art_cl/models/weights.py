"""Users' trained weights. Reading them never runs code."""

import hashlib
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from art_cl.data.readers import some
from art_cl.errors import InputError

_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
_PREFIXES = ("module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning


@dataclass(frozen=True, eq=False)
class Weights:
    name: str
    tensors: dict[str, Tensor]
    fingerprint: str

    @classmethod
    def read(cls, name: str) -> Self:
        path = Path(name)
        try:
            with path.open("rb") as file:
                is_safetensors = file.read(9)[8:] == b"{"
                file.seek(0)
                fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
                file.seek(0)
                content = load_file(path) if is_safetensors else torch.load(file, "cpu", weights_only=True)
        except OSError as error:
            raise InputError(f"{name} cannot be read ({error.strerror or error}).") from error
        except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError) as error:
            raise InputError(
                f"{name} is damaged, or holds Python objects, which are never loaded; "
                "save it with torch.save(model.state_dict(), ...), or as safetensors."
            ) from error
        return cls(name, _state_in(content, name), fingerprint)

    def load_into(self, model: nn.Module) -> None:
        wanted, tensors = model.state_dict(keep_vars=True), self.tensors
        while tensors.keys() - wanted.keys() and (prefix := _common_prefix(tensors)):
            tensors = {key.removeprefix(prefix): tensor for key, tensor in tensors.items()}
        given = {wanted[key] for key in wanted.keys() & tensors.keys()}  # a tied weight may be stored once
        misfit = f"The weights in {self.name} do not fit the model"
        if lacking := [key for key, own in wanted.items() if own not in given and "num_batches_tracked" not in key]:
            raise InputError(f"{misfit}: they lack {some(lacking, 3)}, and hold {some(list(tensors), 3)}.")
        if spare := [key for key in tensors if key not in wanted]:
            raise InputError(f"{misfit}, which has no {some(spare, 3)}.")
        for key, tensor in tensors.items():
            if tensor.shape != wanted[key].shape:
                raise InputError(
                    f"{misfit}: {key} has the shape {tuple(tensor.shape)}, not {tuple(wanted[key].shape)}; "
                    "if the model knows more classes than the data hold, list all with --classes."
                )
        model.load_state_dict(tensors, strict=False)


def _state_in(content: Any, name: str) -> dict[str, Tensor]:
    """A checkpoint often keeps the weights under one key, beside the optimiser and the epoch."""
    if isinstance(content, Mapping) and content:
        if all(isinstance(key, str) and isinstance(value, Tensor) for key, value in content.items()):
            return dict(content)
        for key in _WRAPPERS:
            if isinstance(content.get(key), Mapping):
                return _state_in(content[key], name)
    raise InputError(f"{name} holds no state dict, neither alone nor under a key such as {some(_WRAPPERS, 3)}.")


def _common_prefix(tensors: Mapping[str, Tensor]) -> str | None:
    return next((prefix for prefix in _PREFIXES if all(key.startswith(prefix) for key in tensors)), None)
