"""The last preprocessing step of a user's model: from the scale of 0 to 1, which eps refers to, to its own inputs."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from art.defences.preprocessor.preprocessor import PreprocessorPyTorch
from torch import Tensor


class InputScale(PreprocessorPyTorch):
    """Gives `(low + span · x − mean) / deviation`. From float64 samples that is the very float32 that the files held.

    :param codes: marks the features that the model reads as whole numbers, such as categories. No attack moves them.
    :param tokens: whether the model takes an integer tensor.
    :param fixed: marks further features that no attack moves, such as those that encode a table's categories.
    """

    params: ClassVar[list[str]] = ["low", "span", "mean", "deviation", "codes", "tokens", "fixed"]

    def __init__(
        self,
        low: Any = 0.0,
        span: Any = 1.0,
        mean: Any = 0.0,
        deviation: Any = 1.0,
        codes: Any = False,
        tokens: bool = False,
        fixed: Any = False,
    ) -> None:
        super().__init__(device_type="cpu", is_fitted=True, apply_fit=True, apply_predict=True)
        self.low, self.span, self.mean, self.deviation = (
            np.array(numbers, dtype=float, ndmin=1) for numbers in (low, span, mean, deviation)
        )
        self.codes = np.array(codes, dtype=bool, ndmin=1)
        self.tokens = tokens
        self.fixed = np.array(fixed, dtype=bool, ndmin=1)
        self._placed: dict[tuple[torch.device, torch.dtype], list[Tensor]] = {}

    @property
    def is_identity(self) -> bool:
        shifts = self.low.any() or self.mean.any()
        return not (shifts or self.tokens or self.fixed.any()) and bool(
            (self.span == 1).all() and (self.deviation == 1).all()
        )

    def forward(self, x: Tensor, y: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        zero, span, mean, deviation, codes = self._numbers_like(x)
        values = (x - zero) * span  # in this form 0 comes back as 0
        if self.tokens:
            return values.round().long(), y
        if self.codes.any() and x.dtype != torch.float64:
            values = torch.where(codes > 0, values.round(), values)
        return ((values - mean) / deviation).float(), y

    def inverse(self, inputs: np.ndarray) -> np.ndarray:
        """The float64 samples for which the model gets these inputs."""
        return (inputs * self.deviation + self.mean - self.low) / self.span

    def _numbers_like(self, x: Tensor) -> list[Tensor]:
        """Kept on the device, since a CUDA graph cannot copy from the host."""
        if (x.device, x.dtype) not in self._placed:
            numbers = (0 - self.low) / self.span, self.span, self.mean, self.deviation, self.codes
            self._placed[x.device, x.dtype] = [torch.tensor(one).to(x) for one in numbers]
        return self._placed[x.device, x.dtype]


def fixed_features(steps: Iterable[Any]) -> np.ndarray:
    """Marks the features that no attack may move."""
    return next((step.codes | step.fixed for step in steps if isinstance(step, InputScale)), np.array([False]))
