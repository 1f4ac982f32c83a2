"""A text classifier of the transformers library, as a module on token ids."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from art_cl.models.hubs import Source

_USUAL_LENGTH = 512


class WholeTextClassifier(nn.Module):
    """Its weights are yet to be loaded. It takes what `tokenised` gives."""

    def __init__(self, source: Source, nb_classes: int) -> None:
        super().__init__()
        with source.loading("texts") as self.folder:
            from transformers import AutoConfig, AutoModelForSequenceClassification

            config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            config.num_labels, config.pad_token_id = nb_classes, _padding(tokenizer_in(self.folder))
            self.network = AutoModelForSequenceClassification.from_config(config, trust_remote_code=False).float()

    def forward(self, tokens: Tensor) -> Tensor:
        is_text = tokens != self.network.config.pad_token_id
        is_text[:, 0] = True
        length = int(torch.nonzero(is_text.any(0)).max()) + 1
        return self.network(input_ids=tokens[:, :length], attention_mask=is_text[:, :length].long()).logits


def tokenised(source: Source, texts: np.ndarray) -> tuple[np.ndarray, int]:
    """Token ids, all padded to the model's longest input, and the size of the vocabulary."""
    with source.loading("texts") as folder:
        from transformers import AutoConfig

        tokenizer, config = tokenizer_in(folder), AutoConfig.from_pretrained(folder, trust_remote_code=False)
    tokens = np.full((len(texts), longest_input(config, tokenizer)), _padding(tokenizer))
    for own, ids in zip(
        tokens, tokenizer(list(texts), truncation=True, max_length=tokens.shape[1])["input_ids"], strict=True
    ):
        own[: len(ids)] = ids
    return tokens, len(tokenizer)


def tokenizer_in(folder: Path) -> Any:
    from transformers import AutoTokenizer

    if not (folder / "tokenizer_config.json").exists():
        raise ValueError("it has no tokenizer; save that beside the weights")
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # transformers makes one up
        raise ValueError("its tokenizer has no vocabulary")
    return tokenizer


def longest_input(config: Any, tokenizer: Any) -> int:
    """A tokenizer that knows no limit states a huge one."""
    stated = tokenizer.model_max_length if tokenizer.model_max_length < 2**20 else _USUAL_LENGTH
    return min(stated, getattr(config, "max_position_embeddings", stated))


def _padding(tokenizer: Any) -> int:
    return tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
