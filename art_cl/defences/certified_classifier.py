"""The certified pipeline as an ordinary ART classifier."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from art_cl.certificates import Certificate, Intake, certify
from art_cl.checkpoints import load_checkpoint, pack
from art_cl.defences.named_inputs import aligned
from art_cl.defences.pipeline import Pipeline
from art_cl.errors import InputError
from art_cl.estimators.mended import MendedClassifier, saved_file
from art_cl.files import write_bytes

_KIND = "certified classifier"


class _RawRows:
    """ART's metaclass feeds `predict` and `fit` through `np.array`, which ruins sparse rows; a mixin escapes it."""

    pipeline: Pipeline
    set_params: Any

    def predict(self, x: Any, batch_size: int = 128, **kwargs: Any) -> np.ndarray:
        """One score a class, for numeric rows (dense or sparse), texts, or a DataFrame with the columns fitted on."""
        return self.pipeline.model.scores(self.pipeline.features(x)).astype(np.float32)

    def fit(self, x: Any, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """Offer outside rows, and retrain on the clean rows and on all accepted so far.

        A row is accepted if it passes the filter and the budget, which counts over all calls, is not yet spent.
        `intake` then says what became of the rows.
        """
        model, self.intake = self.pipeline.model.accept(*self.pipeline.labelled(x, y))
        self._use(replace(self.pipeline, model=model))

    def _use(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.set_params(model=pipeline.as_module())


class CertifiedClassifier(_RawRows, MendedClassifier):
    """Maps source rows and scores them with a linear head, in float64 on the CPU."""

    def __init__(self, pipeline: Pipeline) -> None:
        shape, nb_classes = pipeline.encoder.shape, pipeline.model.region.nb_classes
        MendedClassifier.__init__(
            self, pipeline.as_module(), torch.nn.CrossEntropyLoss(), shape, nb_classes, device="cpu"
        )
        self.pipeline = pipeline
        self.intake = Intake(np.empty(0, dtype=np.int64), 0, 0)

    def _check_params(self) -> None:
        super()._check_params()
        if self.preprocessing_defences or self.postprocessing_defences:
            raise InputError("A certified classifier takes no other defences: its certificate would not cover them.")

    def _as_input(self, x: Any) -> torch.Tensor:
        return super()._as_input(aligned(x, self.pipeline.columns))

    @property
    def outside_rows(self) -> int:
        """How many outside rows have been accepted in all."""
        return len(self.pipeline.model.outside_y)

    @property
    def capacity(self) -> int:
        """How many the budget allows in all."""
        return self.pipeline.model.capacity(self.pipeline.model.budget)

    def accepts(self, x: Any, y: np.ndarray) -> np.ndarray:
        """Whether each row passes the filter."""
        return self.pipeline.model.region.contains(*self.pipeline.labelled(x, y))

    def certify(self, x: Any, y: np.ndarray, budgets: Sequence[float] | None = None, **options: Any) -> Certificate:
        """`art_cl.certificates.certify` on source rows. It holds while no more than a budget's rows are accepted."""
        return certify(self.pipeline.model, *self.pipeline.labelled(x, y), budgets, **options)

    def reset(self) -> None:
        """Drop the outside rows."""
        self._use(replace(self.pipeline, model=self.pipeline.model.without_outside_rows()))

    def save(self, filename: str | Path, path: str | Path | None = None) -> None:
        """One safetensors file. It holds the clean rows as the head sees them, because refitting needs them."""
        write_bytes(saved_file(filename, path), self.packed())

    def packed(self) -> bytes:
        return pack(_KIND, self.pipeline.state_dict())

    @classmethod
    def load(cls, filename: str | Path, path: str | Path | None = None) -> Self:
        return cls(Pipeline.from_state_dict(load_checkpoint(saved_file(filename, path), _KIND)))
