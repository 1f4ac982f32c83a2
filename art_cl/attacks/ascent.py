"""The crafting loop of every optimised attack: momentum sign ascent in a box (MI-FGSM; Dong et al., 2018)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from art_cl.errors import RunError


class SignAscent:
    """Holds rows, their box and their momentum, so that an attack can change its aim between calls of `climb`."""

    def __init__(self, rows: Tensor, low: Tensor, high: Tensor, step: float, decay: float) -> None:
        self.rows, self._low, self._high = rows.clone(), low, high
        self._step, self._decay = step, decay
        self._momentum = torch.zeros_like(rows)

    def climb(self, direction: Callable[[Tensor], Tensor], steps: int) -> None:
        features = tuple(range(1, self.rows.ndim))
        for _ in range(steps):
            gradient = direction(self.rows)
            size = gradient.abs().mean(features, keepdim=True).clamp_min(1e-30)
            self._momentum.mul_(self._decay).addcdiv_(gradient, size)
            self.rows.add_(self._momentum.sign(), alpha=self._step).clamp_(self._low, self._high)

    def keep(self, indices: Tensor) -> None:
        state = (self.rows, self._low, self._high, self._momentum)
        self.rows, self._low, self._high, self._momentum = (part[indices] for part in state)

    def result(self) -> np.ndarray:
        # The sign of NaN is 0, which would pass off the starting point as an attack.
        if not self._momentum.isfinite().all():
            raise RunError("The attack's gradient turned NaN; check the model's weights and its loss.")
        if not self._momentum.any():
            raise RunError("The attack's gradient is zero on every row, so it has crafted nothing.")
        return self.rows.cpu().numpy()
