"""The files of a pretrained network, on the Hugging Face hub or in a folder."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch

from art_cl.components.names import HUBS
from art_cl.components.syntax import split_component
from art_cl.components.values import literal
from art_cl.errors import InputError, check_installed

_FILES = ("*.json", "*.txt", "*.model", "model*.safetensors", "adapter_model.safetensors")
_LIBRARIES = {"hf": "transformers", "timm": "timm"}


@dataclass(frozen=True)
class Source:
    """One version of a network's files. `hub` is `hf` or `timm`. Get one from `source_of`."""

    hub: str
    name: str
    fingerprint: str
    folder: Path = field(compare=False)

    def __str__(self) -> str:
        return f"{self.hub}:{self.name}"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> Any:
        """A worker finds the files for itself, and they must be the same."""
        return source_of, (self.hub, self.name, self.fingerprint)

    @property
    def reads_texts(self) -> bool:
        return (self.folder / "tokenizer_config.json").exists()

    def description(self) -> str:
        commit = f", at revision {self.folder.name}," if self.folder.parent.name == "snapshots" else ""
        return f"The files of {self}{commit} have the fingerprint {self.fingerprint[:16]}."

    @contextmanager
    def loading(self, inputs: str) -> Iterator[Path]:
        """Gives the folder, once it is seen to hold these very files still."""
        with library_errors(f"{self} cannot be loaded for {inputs}"):
            yield source_of(self.hub, self.name, self.fingerprint).folder


def source_of(hub: str, name: str, fingerprint: str | None = None) -> Source:
    """The files as they are now.

    :param name: a folder, or a name on the hub, which `NAME@REVISION` pins to a commit, tag or branch.
    :param fingerprint: the one that the files must have.
    """
    check_library(hub)
    local = Path(name).expanduser()
    folder = local.resolve() if local.is_dir() else _downloaded(hub, name)
    files = sorted(file for pattern in (*_FILES, "?_*/*") for file in folder.glob(pattern))
    if not any(file.suffix == ".safetensors" for file in files):
        raise InputError(f"{hub}:{name} has no model.safetensors, and other weights could run code.")
    sums = b"".join(_checksum(file, _version(file)) for file in files)
    source = Source(hub, name, hashlib.sha256(hub.encode() + sums).hexdigest(), folder)
    if fingerprint not in (None, source.fingerprint):
        raise InputError(f"The files of {source} have changed since this model was built on them.")
    return source


def hub_source(model: Any) -> Source | None:
    """The files whose weights a model uses, if that is written `hf:NAME` or `timm:NAME`."""
    hub, settings = split_component("model", model) if isinstance(model, str) else ("", {})
    if hub not in HUBS or literal(settings.get("whole", "false")):
        return None
    if "name" not in settings:
        raise InputError(f"Say which network is meant, as in {hub}:NAME.")
    return source_of(hub, settings["name"])


def backbone_source(text: str) -> Source:
    if "=" in text or not (source := hub_source(text)):
        raise InputError(f"The first stage of a map is a frozen backbone, written hf:NAME or timm:NAME, not {text!r}.")
    return source


def check_library(hub: str) -> None:
    check_installed(_LIBRARIES[hub], f"A model from {hub}:", "pretrained")


@contextmanager
def library_errors(failure: str) -> Iterator[None]:
    """Around the loading of a network: its library's errors become one sentence."""
    try:
        # What a run draws must not depend on whether this is loaded yet; and the libraries draw progress bars.
        with torch.random.fork_rng(devices=[]), redirect_stderr(io.StringIO()):
            yield
    except (OSError, ValueError, LookupError, ImportError, AttributeError, TypeError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{failure}: {cause}.") from error


def from_transformers(kind: Any, folder: str | Path, **options: Any) -> tuple[Any, list[str]]:
    """A network, and the weights that its files lack, which transformers leaves random. No code of theirs runs."""
    safely = {"trust_remote_code": False, "use_safetensors": True, "local_files_only": True}
    network, report = kind.from_pretrained(folder, output_loading_info=True, **safely, **options)
    return network, sorted(report["missing_keys"])


@cache
def _downloaded(hub: str, name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    repository, _, revision = name.partition("@")
    if hub == "timm" and "/" not in repository:
        repository = f"timm/{repository}"
    try:
        wanted: Any = {"allow_patterns": list(_FILES), "ignore_patterns": ["onnx/*"]}
        return Path(snapshot_download(repository, revision=revision or None, **wanted))
    except Exception as error:
        raise InputError(f"{name} is no folder, and could not be fetched from the Hugging Face hub.") from error


def _version(file: Path) -> tuple[int, ...]:
    facts = file.stat()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


@cache
def _checksum(file: Path, version: tuple[int, ...]) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()
