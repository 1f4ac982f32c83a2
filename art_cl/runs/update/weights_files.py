"""An accepted model, in the form in which it came."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors.torch import save
from torch import nn

from art_cl.errors import InputError
from art_cl.models.hubs import library_errors
from art_cl.models.weights import library_of, plain_state
from art_cl.runs.models.config import ModelConfig

WEIGHTS, MODEL_FOLDER = "weights.safetensors", "model"
_DESCRIBING = ("*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model")


def weights_files(model: nn.Module, config: ModelConfig) -> dict[str, bytes]:
    """A transformers or timm folder for a model that was one, and otherwise a plain state dict."""
    state, expected = plain_state(model), plain_state(config.bare_model())
    if {key: one.shape for key, one in state.items()} != {key: one.shape for key, one in expected.items()}:
        raise InputError("The learner has changed the model's layers, so its weights would not load into yours.")
    folder: Any = getattr(model, "folder", None) if config.model.is_built_in else None
    if folder is None or not library_of(folder):
        return {WEIGHTS: save(state)}
    files = _saved_by_transformers(model.network) if library_of(folder) == "hf" else {"model.safetensors": save(state)}
    files |= {file.name: file.read_bytes() for pattern in _DESCRIBING for file in folder.glob(pattern)}
    return {f"{MODEL_FOLDER}/{name}": content for name, content in files.items()}


def _saved_by_transformers(network: Any) -> dict[str, bytes]:
    """Only it knows the names under which it stores each weight."""
    with TemporaryDirectory() as scratch, library_errors("The updated model cannot be saved"):
        network.save_pretrained(scratch)
        return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}
