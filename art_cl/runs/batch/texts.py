"""How a trained model reads texts: as its tokenizer's ids, or as the features under its head."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from art_cl.components import Component
from art_cl.data.split import Split
from art_cl.data.tasks import Dataset, Task, Units
from art_cl.devices import find_device
from art_cl.errors import InputError
from art_cl.models.hubs import Source, source_of
from art_cl.models.pretrained import is_backbone_under_a_head
from art_cl.models.text_classifiers import tokenised
from art_cl.models.text_encoders import text_features
from art_cl.models.weights import Weights
from art_cl.runs.batch.spec import BatchSpec

_SCALE = "the samples are texts, to which no eps applies"


@dataclass(frozen=True)
class TextInputs:
    """Without a `source`, words are hashed."""

    source: Source | None
    are_tokens: bool
    device: torch.device

    @classmethod
    def of(cls, spec: BatchSpec) -> Self:
        model, device = Component.of("model", spec.model), find_device(spec.device)
        if not model.is_built_in:
            raise InputError("A model of your own takes numbers, and these are texts; judge it with art-cl gate.")
        if "whole" not in model.values:
            return cls(None, False, device)
        is_whole = model.values["whole"] or (
            spec.weights and not is_backbone_under_a_head(Weights.read(spec.weights).tensors)
        )
        return cls(source_of(model.name, model.values["name"]), bool(is_whole), device)

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        """On the scale of 0 to 1."""
        if self.source and self.are_tokens:
            tokens, vocabulary = tokenised(self.source, texts)
            return (tokens / vocabulary).astype(np.float32)
        return text_features(self.source, texts, self.device)

    def encoded(self, samples: Split) -> Split:
        return samples.encoded_by(self)

    def applied_to(self, data: Dataset) -> Dataset:
        units = Units()
        if self.source and self.are_tokens:
            units = Units(0.0, float(tokenised(self.source, np.array([""]))[1]), are_pixels=False)
        tasks = tuple(Task(*map(self.encoded, task)) for task in data.tasks)
        return replace(data, tasks=tasks, units=units, scale=_SCALE)
