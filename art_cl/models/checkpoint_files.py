"""The files that users keep their weights in. Reading them never runs code."""

import argparse
import hashlib
import json
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from art_cl.errors import InputError

_IN_A_FOLDER = ("model*.safetensors", "pytorch_model*.bin")
_CONFIGURATIONS = ("config.json", "preprocessor_config.json")


def read_checkpoint(path: Path) -> tuple[dict[str, Any], str]:
    """All that a file or a `save_pretrained` folder holds, under dotted keys, and its fingerprint."""
    files = [path]
    if path.is_dir():
        files = next(filter(None, (sorted(path.glob(pattern)) for pattern in _IN_A_FOLDER)), [])
    if not files:
        raise InputError(f"{path} holds no model.safetensors.")
    content, digest = dict[str, Any](), hashlib.sha256()
    for file in files:
        try:
            with file.open("rb") as opened:
                hashlib.file_digest(opened, lambda: digest)
            content |= _flattened(_read(file))
        except OSError as error:
            raise InputError(f"{file} cannot be read ({error.strerror or error}).") from error
        except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError) as error:
            raise InputError(
                f"{file} is damaged, or holds Python objects, which are never loaded; "
                "save it with torch.save(model.state_dict(), ...), or as safetensors."
            ) from error
    return content, digest.hexdigest()


def configuration_of(path: Path) -> dict[str, Any]:
    """What transformers or timm wrote beside these weights, under dotted keys."""
    if not (path.is_dir() or any(map(path.match, _IN_A_FOLDER))):
        return {}
    settings: dict[str, Any] = {}
    for name in _CONFIGURATIONS:
        if (file := (path if path.is_dir() else path.parent) / name).exists():
            try:
                settings |= _flattened(json.loads(file.read_bytes()))
            except (OSError, ValueError) as error:
                raise InputError(f"{file} cannot be read ({error}).") from error
    return settings


def _read(file: Path) -> Any:
    with file.open("rb") as opened:
        if opened.read(9)[8:] == b"{":
            return {key: tensor.clone() for key, tensor in load_file(file).items()}  # unmapped, as it may be saved over
        opened.seek(0)
        with torch.serialization.safe_globals(_PLAIN_TYPES):
            return torch.load(opened, "cpu", weights_only=True)


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, argparse.Namespace):
        value = vars(value)
    if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor | Mapping) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flattened(item, f"{key}.{name}" if key else str(name))
    else:
        yield key, value.numbers() if isinstance(value, _Inert) else value


class _Inert:
    """Stands in for NumPy's types, whose own unpickling can be made to read raw memory, and for paths."""

    state: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def numbers(self) -> np.ndarray | None:
        """Those of a scalar or an array of floats."""
        match self.arguments, self.state:
            case ((_Inert(arguments=(code, *_)), bytes(content)), _) | (
                _,
                (_, _, _Inert(arguments=(code, *_)), _, bytes(content)),
            ) if code in ("f4", "f8"):
                return np.frombuffer(content, code)
        return None


_PLAIN_TYPES: list[Any] = [
    argparse.Namespace,
    *((_Inert, f"numpy.{core}.multiarray.{name}") for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *((_Inert, name) for name in ("numpy.dtype", "numpy.ndarray", "pathlib.PosixPath", "pathlib.WindowsPath")),
    *((_Inert, f"pathlib._local.{name}") for name in ("PosixPath", "WindowsPath")),
    *((dict, f"{lightning}.utilities.data.AttributeDict") for lightning in ("lightning.fabric", "lightning_fabric")),
]
