"""Nested state in one safetensors file: arrays as tensors, the rest as JSON. Nothing is pickled."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from scipy import sparse

from art_cl.errors import InputError
from art_cl.files import written_whole

FORMAT = 2
"""Format 1 has no checksum."""


def pack(kind: str, state: dict[str, Any]) -> bytes:
    tensors: dict[str, torch.Tensor] = {}
    outline = _outline(state, tensors)
    header = json.dumps({"format": FORMAT, "kind": kind, "state": outline, "sha256": _checksum(outline, tensors)})
    return save({**tensors, "header": torch.frombuffer(bytearray(header.encode()), dtype=torch.uint8)})


def unpack(kind: str, packed: bytes, device: torch.device | None = None) -> dict[str, Any]:
    tensors = load(packed)
    header = json.loads(tensors.pop("header").numpy().tobytes()) if "header" in tensors else {}
    if header.get("kind") != kind:
        raise InputError("it holds something else")
    if header["format"] > FORMAT:
        raise InputError(f"it is in format {header['format']}, from a newer art-cl")
    if header["format"] > 1 and header["sha256"] != _checksum(header["state"], tensors):
        raise InputError("it is damaged, as its checksum shows")
    return _fill(header["state"], tensors, device)


def save_checkpoint(path: Path, kind: str, state: dict[str, Any]) -> None:
    with written_whole(path) as file:
        file.write(pack(kind, state))


def load_checkpoint(path: Path, kind: str, device: torch.device | None = None) -> dict[str, Any]:
    try:
        return unpack(kind, path.read_bytes(), device)
    except (OSError, SafetensorError, ValueError, LookupError) as error:
        raise InputError(f"{path} cannot be read as a saved {kind}: {error}.") from error


def _checksum(outline: Any, tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(outline).encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _outline(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """Move the arrays of `value` into `tensors`, and describe the rest with one-key objects that name the type."""
    if isinstance(value, torch.Tensor):
        key = str(len(tensors))
        tensors[key] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"tensor": key}
    if isinstance(value, np.ndarray):
        return {"array": _outline(torch.tensor(value), tensors)}
    if isinstance(value, sparse.csr_array):
        return {"sparse": _outline([(value.data, value.indices, value.indptr), value.shape], tensors)}
    if isinstance(value, dict):
        return {"dict": [[key, _outline(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_outline(item, tensors) for item in value]}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    raise InputError(f"A {type(value).__name__} cannot be saved; keep state in tensors, numbers, lists and dicts.")


def _fill(outline: Any, tensors: dict[str, torch.Tensor], device: torch.device | None) -> Any:
    match outline:
        case {"tensor": key}:
            return tensors[key].to(device, copy=True)
        case {"array": tensor}:
            return _fill(tensor, tensors, None).numpy()
        case {"sparse": parts}:
            return sparse.csr_array(*_fill(parts, tensors, None))
        case {"dict": items}:
            return {key: _fill(item, tensors, device) for key, item in items}
        case {"list": items}:
            return [_fill(item, tensors, device) for item in items]
        case {"tuple": items}:
            return tuple(_fill(item, tensors, device) for item in items)
    return outline
