"""What a user's model is given for the samples of a run, which are on a scale of 0 to 1."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from art_cl.data.normalisation import Normalisation
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.estimators.input_scale import InputScale
from art_cl.training.anatomy import embeds, scores_of, takes_tokens

_TRIED_SAMPLES = 256


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """The model gets `low + span · sample`, normalised. `codes`, `tokens` and `fixed` are as in `InputScale`."""

    low: Any = 0.0
    span: Any = 1.0
    text: str = "from 0 to 1"
    normalisation: Normalisation = field(default_factory=Normalisation)
    codes: Any = False
    tokens: bool = False
    fixed: Any = False

    @classmethod
    def of_trained(cls, model: nn.Module, data: Dataset, model_range: tuple[float, ...]) -> Self:
        if model_range:
            return cls.in_range(*model_range)
        as_they_stand = cls.as_they_stand(data)._with_codes(model, data) if len(data.input_shape) == 1 else None
        if as_they_stand and embeds(model) and np.any(as_they_stand.codes):  # tokens may look like bytes
            return as_they_stand
        return cls() if data.units.are_pixels else as_they_stand or cls.as_they_stand(data)

    @classmethod
    def of_untrained(cls, model: nn.Module, data: Dataset) -> Self:
        """From 0 to 1, but for the codes that it looks up."""
        if len(data.input_shape) > 1 or not embeds(model):
            return cls()
        own = cls.as_they_stand(data)._with_codes(model, data)
        return replace(own, low=np.where(own.codes, own.low, 0), span=np.where(own.codes, own.span, 1))

    @classmethod
    def in_range(cls, low: float, high: float) -> Self:
        return cls(low, high - low, f"from {low:g} to {high:g}")

    @classmethod
    def as_they_stand(cls, data: Dataset) -> Self:
        return cls(data.units.low, data.units.span, "as they stand in the files")

    def __str__(self) -> str:
        return self.text + f", normalised by {self.normalisation}" * (self.normalisation != Normalisation())

    def normalised(self, normalisation: Normalisation, input_shape: tuple[int, ...]) -> Self:
        normalisation.shaped(input_shape)
        return replace(self, normalisation=normalisation)

    def step(self, input_shape: tuple[int, ...]) -> InputScale:
        mean, deviation = self.normalisation.shaped(input_shape)
        return InputScale(self.low, self.span, mean, deviation, self.codes, self.tokens, self.fixed)

    def _with_codes(self, model: nn.Module, data: Dataset) -> Self:
        """Codes are the whole-number features that the model's output has no slope in."""
        values = self.low + self.span * data.tasks[0].train.x[:_TRIED_SAMPLES].astype(float)
        rounding = 1e-6 * (np.abs(self.low) + self.span)
        is_whole = (np.abs(values - values.round()) <= rounding).all(axis=0)
        if not is_whole.any():
            return self
        if is_whole.all() and takes_tokens(model, torch.zeros(1, *data.input_shape, dtype=torch.int64)):
            return replace(self, codes=is_whole, tokens=True)
        x = torch.tensor(np.where(is_whole, values.round(), values), dtype=torch.float32, requires_grad=True)
        try:
            with torch.enable_grad():
                total = scores_of(model.eval()(x.clone()), len(x), len(data.classes)).square().sum()
        except (IndexError, RuntimeError) as error:
            raise InputError(f"The model cannot take the samples as they stand in the files ({error}).") from error
        (slope,) = torch.autograd.grad(total, x, materialize_grads=True) if total.requires_grad else (0 * x,)
        return replace(self, codes=is_whole & (slope == 0).all(0).numpy())
