"""Texts to features that no later text can change: hashed words, or a sentence encoder's."""

import re
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from art_cl.data.limits import Allowance
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task
from art_cl.errors import InputError
from art_cl.models.feature_store import store_of
from art_cl.models.hubs import Source, from_transformers
from art_cl.models.inference import fast_inference
from art_cl.progress import Progress, Tick, silent

_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!-instruct)", re.IGNORECASE)
_TEXTS_AT_ONCE = {"cpu": 4}
_WORD_BINS = 4096
_WORD_SCALE = f"a text is 1 in each of {_WORD_BINS:,} bins to which one of its words hashes, and 0 in the others"
_EMBEDDING_SCALE = "a text is its embedding of unit length, moved from the range −1 to 1 into 0 to 1"


def as_features(data: Dataset, source: Source | None, device: torch.device, progress: Progress) -> Dataset:
    if source is None:
        Allowance().spend(_WORD_BINS * sum(len(part) for task in data.tasks for part in task), "these texts")

    encode = partial(text_features, source, device=device)

    def encoded(part: Split) -> Split:
        return part.encoded_by(encode, encode(part.x, tick=partial(progress, "Reading the texts")))

    tasks = tuple(Task(*map(encoded, task)) for task in data.tasks)
    scale = _EMBEDDING_SCALE if source else _WORD_SCALE
    return replace(data, tasks=tasks, scale=scale, encode_texts=encode)


def text_features(source: Source | None, texts: np.ndarray, device: torch.device, tick: Tick = silent) -> np.ndarray:
    """From 0 to 1. Without an encoder, words are hashed, as a vocabulary would let later texts change earlier ones."""
    if source:
        return (1 + embedded(source, texts, device, tick)) / 2
    from sklearn.feature_extraction.text import HashingVectorizer

    hashing = HashingVectorizer(n_features=_WORD_BINS, binary=True, norm=None, alternate_sign=False, dtype=np.float32)
    return hashing.transform(texts).toarray()


def embedded(
    source: Source, texts: np.ndarray, device: torch.device, tick: Tick = silent, prefixed: bool = True
) -> np.ndarray:
    """Shape (texts, features). `prefixed` puts before each text what the encoder was trained to find there."""
    prefix = prefix_of(source) if prefixed else ""

    def compute(some: np.ndarray) -> np.ndarray:
        encoder, batch_size = _encoder(source, device), _TEXTS_AT_ONCE.get(device.type, 32)
        with fast_inference(device):
            return encoder.encode(
                some.tolist(), batch_size=batch_size, normalize_embeddings=True, show_progress_bar=False
            )

    texts = np.array([f"{prefix}{text}" for text in texts], dtype=object)
    return store_of(f"{source.fingerprint}-sentences").features(texts, compute, True, tick)


def prefix_of(source: Source) -> str:
    """The E5 models need one, which only their card states. sentence-transformers adds those that files state."""
    return "query: " if _E5.search(f"{source.name} {source.folder}") else ""


@lru_cache(maxsize=2)
def _encoder(source: Source, device: torch.device) -> Any:
    if source.hub == "timm":
        raise InputError(f"{source} reads images, and these samples are texts.")
    with source.loading("texts") as folder:
        from sentence_transformers import SentenceTransformer

        safely: Any = {"trust_remote_code": False, "model_kwargs": {"use_safetensors": True}, "local_files_only": True}
        encoder = SentenceTransformer(str(folder), device=str(device), **safely).float().eval()
        for module in encoder:
            if hasattr(module, "auto_model"):
                _check_whole(module.auto_model, module.tokenizer)
        return encoder


def _check_whole(network: Any, tokenizer: Any) -> None:
    """The libraries make up what the files lack: random weights, and a vocabulary without words."""
    _, lacking = from_transformers(type(network), network.name_or_path)
    if needed := [key for key in lacking if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {needed[0]}")
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("its tokenizer has no vocabulary")
