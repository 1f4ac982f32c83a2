"""Text classifiers of the transformers library, behind their own tokenizers."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from art_cl.data.readers import some
from art_cl.data.split import kind_of
from art_cl.errors import InputError
from art_cl.models.inference import fast_inference
from art_cl.models.text_classifiers import longest_input
from art_cl.predictors.predictor import Predictor

_TOKENS_AT_ONCE = {"cpu": 1024}


def text_predictor(name: str, network: Any, tokenizer: Any, **described: Any) -> Predictor:
    return Predictor(name, partial(_scores, network, tokenizer), device=str(network.device), **described)


def _scores(network: Any, tokenizer: Any, x: Any) -> Tensor:
    """Texts of about one length go together, so that little work is spent on padding."""
    encoded = tokenizer(*_columns(x), truncation=True, max_length=longest_input(network.config, tokenizer))
    lengths = np.array(list(map(len, encoded["input_ids"])))
    can_pad = tokenizer.pad_token_id is not None and tokenizer.pad_token_id == network.config.pad_token_id
    order, scores = np.argsort(-lengths), []
    waiting = order
    while len(waiting):
        count = _TOKENS_AT_ONCE.get(network.device.type, 2**15) // max(1, lengths[waiting[0]]) if can_pad else 1
        batch, waiting = np.split(waiting, [max(1, count)])
        own = {name: [values[place] for place in batch] for name, values in encoded.items()}
        with fast_inference(network.device):
            scores.append(network(**tokenizer.pad(own, padding=can_pad, return_tensors="pt").to(network.device)).logits)
    return torch.cat(scores)[np.argsort(order)]


def _columns(x: Any) -> list[list[str]]:
    """One column of texts, or two for a model that reads pairs."""
    if kind_of(x) == "texts":
        return [list(x)]
    if x.shape[1] != 2 or any(dtype.kind != "O" for dtype in x.dtypes):
        raise InputError(f"A text model reads one column or a pair, not {some(list(x.columns))}; give --columns.")
    return [x[name].fillna("").tolist() for name in x.columns]
