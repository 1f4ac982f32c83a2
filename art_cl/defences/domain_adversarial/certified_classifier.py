"""The certified pipeline as an ordinary ART classifier."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from art_cl.certificates import Certificate, Intake, certify
from art_cl.certificates.linear.matrices import dense
from art_cl.checkpoints import load_checkpoint, pack
from art_cl.defences.domain_adversarial.named_inputs import aligned
from art_cl.defences.domain_adversarial.pipeline import Pipeline
from art_cl.errors import InputError
from art_cl.estimators.art_compat import CompatibleClassifier, saved_file
from art_cl.files import write_bytes

_KIND = "certified classifier"


class _RawSamples:
    """ART's metaclass feeds `predict` and `fit` through `np.array`, which ruins sparse rows; a mixin escapes it."""

    pipeline: Pipeline
    set_params: Any

    def predict(self, x: Any, batch_size: int = 128, **kwargs: Any) -> np.ndarray:
        """Score each class.

        :param x: numbers (dense or sparse), texts, or a DataFrame with the columns fitted on.
        :param batch_size: unused; ART's classifiers all take it.
        :return: shape (n, classes).
        """
        return self.pipeline.model.scores(self.pipeline.features(x)).astype(np.float32)

    def fit(self, x: Any, y: np.ndarray, *args: Any, **kwargs: Any) -> None:
        """Offer outside samples, and retrain on the clean samples and on all accepted so far.

        A sample is accepted if it passes the filter and the budget, which counts over all calls, is not yet spent.
        `intake` then says what became of the samples.

        :param x: source samples, in the form that `DomainAdversarialDefence.fit` took.
        :param y: their labels, shape (n,).
        """
        model, self.intake = self.pipeline.model.accept(*self.pipeline.labelled(x, y))
        self._use(replace(self.pipeline, model=model))

    def _use(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.set_params(model=pipeline.as_module())


class CertifiedClassifier(_RawSamples, CompatibleClassifier):
    """Maps source samples and scores them with a linear head, in float64 on the CPU.

    :param pipeline: the fitted encoder, map, filter and heads. `DomainAdversarialDefence` makes it.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        shape, nb_classes = pipeline.encoder.shape, pipeline.model.region.nb_classes
        CompatibleClassifier.__init__(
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
        """How many outside samples have been accepted in all."""
        return len(self.pipeline.model.outside_y)

    @property
    def capacity(self) -> int:
        """How many the budget allows in all."""
        return self.pipeline.model.capacity(self.pipeline.model.budget)

    def features(self, x: Any) -> np.ndarray:
        """Map samples as the filter and the head see them. No outside sample moves these, so a vote may use them.

        :param x: samples or texts, as for `predict`.
        :return: shape (n, features).
        """
        return dense(self.pipeline.features(x)).astype(np.float32)

    def accepts(self, x: Any, y: np.ndarray) -> np.ndarray:
        """Whether each sample passes the filter.

        :param x: source samples, in the form that `DomainAdversarialDefence.fit` took.
        :param y: their labels, shape (n,).
        :return: one flag a sample.
        """
        return self.pipeline.model.region.contains(*self.pipeline.labelled(x, y))

    def certify(self, x: Any, y: np.ndarray, budgets: Sequence[float] | None = None, **options: Any) -> Certificate:
        """Certify the whole pipeline. That holds while no more than a budget's samples are accepted.

        :param x: source samples, in the form that `DomainAdversarialDefence.fit` took.
        :param y: their labels, shape (n,).
        :param budgets: outside samples, as shares of the clean ones; by default the model's own budget.
        :param options: those of `art_cl.certificates.certify`.
        :return: the certificate.
        """
        return certify(self.pipeline.model, *self.pipeline.labelled(x, y), budgets, **options)

    def reset(self) -> None:
        """Drop the outside samples."""
        self._use(replace(self.pipeline, model=self.pipeline.model.without_outside_samples()))

    def save(self, filename: str | Path, path: str | Path | None = None) -> None:
        """One safetensors file. It holds the clean samples as the head sees them, because refitting needs them."""
        write_bytes(saved_file(filename, path), self.packed())

    def packed(self) -> bytes:
        """:return: what `save` writes."""
        return pack(_KIND, self.pipeline.state_dict())

    @classmethod
    def load(cls, filename: str | Path, path: str | Path | None = None) -> Self:
        """Read what `save` wrote. No code in the file is run.

        :param filename: the file's name.
        :param path: its folder; by default as for `save`.
        :return: the classifier.
        """
        return cls(Pipeline.from_state_dict(load_checkpoint(saved_file(filename, path), _KIND)))
