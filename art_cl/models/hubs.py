"""Pretrained networks from the Hugging Face hub or a folder. Only safetensors are read, and no code of theirs runs."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from art_cl.components.names import HUBS
from art_cl.errors import InputError

_FILES = ("*.json", "*.txt", "*.model", "model*.safetensors")
_LIBRARIES = {"hf": "transformers", "timm": "timm"}


@dataclass(frozen=True)
class Source:
    """`hub` is `hf` or `timm`. Use `source_of`, which finds and sums the files once."""

    hub: str
    name: str

    def __str__(self) -> str:
        return f"{self.hub}:{self.name}"

    def __reduce__(self) -> Any:
        return source_of, (self.hub, self.name)

    @cached_property
    def folder(self) -> Path:
        if not find_spec(_LIBRARIES[self.hub]):
            raise InputError(f"{self} needs {_LIBRARIES[self.hub]}: install art-cl with its pretrained extra.")
        if (local := Path(self.name).expanduser()).is_dir():
            return local
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        disable_progress_bars()
        repository = f"timm/{self.name}" if self.hub == "timm" and "/" not in self.name else self.name
        try:
            return Path(snapshot_download(repository, allow_patterns=list(_FILES), ignore_patterns=["onnx/*"]))
        except Exception as error:
            raise InputError(
                f"{self.name} is no folder, and could not be fetched from the Hugging Face hub."
            ) from error

    @cached_property
    def fingerprint(self) -> str:
        files = sorted(file for pattern in (*_FILES, "?_*/*") for file in self.folder.glob(pattern))
        if not any(file.suffix == ".safetensors" for file in files):
            raise InputError(f"{self} has no model.safetensors, and other weights could run code.")
        digest = hashlib.sha256(self.hub.encode())
        for file in files:
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()

    @property
    def reads_texts(self) -> bool:
        return (self.folder / "tokenizer_config.json").exists()

    def image_network(self) -> "ImageNetwork":
        with self._loading(self.hub):
            return _from_timm(self.folder) if self.hub == "timm" else _from_transformers(self.folder)

    def sentence_encoder(self, device: torch.device) -> Any:
        if self.hub == "timm":
            raise InputError(f"{self} reads images, and these rows are texts.")
        with self._loading("text"):
            from sentence_transformers import SentenceTransformer

            safely: Any = {
                "trust_remote_code": False,
                "model_kwargs": {"use_safetensors": True},
                "local_files_only": True,
            }
            return SentenceTransformer(str(self.folder), device=str(device), **safely).float().eval()

    @contextmanager
    def _loading(self, kind: str) -> Iterator[None]:
        _ = self.fingerprint  # which makes the checks
        try:
            # What a run draws must not depend on whether this is loaded yet; and the libraries draw progress bars.
            with torch.random.fork_rng(devices=[]), redirect_stderr(io.StringIO()):
                yield
        except (OSError, ValueError, LookupError, ImportError, AttributeError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"{self} cannot be loaded for {'texts' if kind == 'text' else 'images'}: {cause}."
            ) from error


@cache
def source_of(hub: str, name: str) -> Source:
    return Source(hub, name)


def named_source(text: str) -> Source:
    hub, _, name = (part.strip() for part in text.partition(":"))
    if hub.lower() not in HUBS or not name or "=" in name:
        raise InputError(f"The first stage of a map is a frozen backbone, written hf:NAME or timm:NAME, not {text!r}.")
    return source_of(hub.lower(), name)


class ImageNetwork(nn.Module):
    """Rows from 0 to 1 of any size, grey or in colour, to features. The whole image is resized, and none is cut off."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, network: nn.Module, size: list[int], mean: list[float], spread: list[float], output: str
    ) -> None:
        super().__init__()
        self.network, self._size, self._output = network.float(), size, output
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("spread", torch.tensor(spread).view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        # As two products, since interpolate's own gradient is not repeatable on a GPU.
        tall, wide = (_resizing(old, new, x) for old, new in zip(x.shape[2:], self._size, strict=True))
        found = self.network((tall @ x @ wide.T - self.mean) / self.spread)
        if self._output == "first token":
            return found.last_hidden_state[:, 0]
        return (found.pooler_output if self._output == "pooler" else found).flatten(1)


def _resizing(old: int, new: int, like: Tensor) -> Tensor:
    """The matrix of bicubic interpolation along one side."""
    identity = torch.eye(old, dtype=like.dtype, device=like.device)[None, None]
    return nn.functional.interpolate(identity, (new, old), mode="bicubic", antialias=True)[0, 0]


def _from_timm(folder: Path) -> ImageNetwork:
    import timm

    network: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    usual = network.pretrained_cfg
    return ImageNetwork(network, list(usual["input_size"][1:]), usual["mean"], usual["std"], "plain")


def _from_transformers(folder: Path) -> ImageNetwork:
    from transformers import AutoModel

    usual = json.loads((folder / "preprocessor_config.json").read_bytes())
    network, report = AutoModel.from_pretrained(
        folder, trust_remote_code=False, use_safetensors=True, local_files_only=True, output_loading_info=True
    )
    if lacking := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {lacking[0]}")
    size = usual.get("crop_size") or usual["size"]
    size = size if isinstance(size, dict) else {"shortest_edge": size}
    sides = [size.get(side) or size["shortest_edge"] for side in ("height", "width")]
    output = "first token" if report["missing_keys"] else "pooler"  # a pooler without weights would be random
    return ImageNetwork(network, sides, usual["image_mean"], usual["image_std"], output)
