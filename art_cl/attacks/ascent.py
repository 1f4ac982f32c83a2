"""The crafting loop of every optimised attack: momentum sign ascent in a box (MI-FGSM; Dong et al., 2018)."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from art_cl.errors import RunError
from art_cl.training.graphs import LEAST_STEPS, repeat


class SignAscent:
    """Holds samples, their box and their momentum, so that an attack can change its aim between calls of `climb`."""

    def __init__(self, rows: Tensor, low: Tensor, high: Tensor, step: float, decay: float) -> None:
        self.rows, self._low, self._high = rows.clone(), low, high
        self._step, self._decay = step, decay
        self._momentum = torch.zeros_like(rows)

    @classmethod
    def joined(cls, parts: Sequence["SignAscent"]) -> "SignAscent":
        """One ascent that moves all of these, which must take equal steps."""
        if len(parts) == 1:
            return parts[0]
        rows, low, high, momentum = map(torch.cat, zip(*(part._state for part in parts), strict=True))
        whole, start = cls(rows, low, high, parts[0]._step, parts[0]._decay), 0
        whole._momentum = momentum
        for part in parts:
            span = slice(start, start := start + len(part.rows))
            part.rows, part._momentum = whole.rows[span], momentum[span]
        return whole

    def climb(self, direction: Callable[[Tensor], Tensor], steps: int, holders: Iterable[object] = ()) -> bool:
        """Returns whether the steps ran as a CUDA graph. `direction` may keep state in the `holders`."""
        features = tuple(range(1, self.rows.ndim))

        def step() -> None:
            gradient = direction(self.rows)
            size = gradient.abs().mean(features, keepdim=True).clamp_min(1e-30)
            self._momentum.mul_(self._decay).addcdiv_(gradient, size)
            self.rows.add_(self._momentum.sign(), alpha=self._step).clamp_(self._low, self._high)

        hindrance = repeat(step, steps, self.rows.device, holders)
        return self.rows.is_cuda and steps >= LEAST_STEPS and hindrance is None

    def keep(self, indices: Tensor) -> None:
        self.rows, self._low, self._high, self._momentum = (part[indices] for part in self._state)

    @property
    def _state(self) -> tuple[Tensor, ...]:
        return self.rows, self._low, self._high, self._momentum

    def result(self) -> np.ndarray:
        # The sign of NaN is 0, which would pass off the starting point as an attack.
        if not self._momentum.isfinite().all():
            raise RunError("The attack's gradient turned NaN; check the model's weights and its loss.")
        if not self._momentum.any():
            raise RunError("The attack's gradient is zero on every sample, so it has crafted nothing.")
        return self.rows.cpu().numpy()
