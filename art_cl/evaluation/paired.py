"""How much accuracy a model has lost, from the samples on which it and its earlier self differ.

The bounds are Tango's (1998) score interval for paired proportions, widened for continuity. The tests count out every
outcome to show that it errs no more often than it says.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtrc, ndtr, ndtri

RISK = 0.05
_CONTINUITY = 1.0  # samples
_MOST_ROWS = 10**9


def risk_at(look: int) -> float:
    """The share of the risk for the `look`-th verdict on the same samples. All looks together take `RISK`."""
    return RISK / (look * (look + 1))


@dataclass(frozen=True)
class Change:
    """Of `rows` independent samples, `lost` went from right to wrong, and `gained` the other way."""

    rows: float
    lost: float
    gained: float

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Self:
        """From flags for the samples that each model got right."""
        return cls(len(before), int(np.sum(before & ~after)), int(np.sum(after & ~before)))

    @property
    def loss(self) -> float:
        return (self.lost - self.gained) / self.rows

    def is_within(self, tolerance: float, risk: float) -> bool:
        """If the true loss is larger, this is true with a probability of at most `risk`."""
        return bool(self._excess(tolerance, risk) <= 0)

    def interval(self, risk: float) -> tuple[float, float]:
        """For the true loss, which passes each end with a probability of at most `risk`."""
        return -Change(self.rows, self.gained, self.lost)._upper(risk), self._upper(risk)

    def p_value_beyond(self, tolerance: float) -> float:
        """Against a true loss within the tolerance. Far out the normal tail is too thin, so the binomial one rules."""
        score = (self.lost - self.gained - _CONTINUITY - self.rows * tolerance) / self._deviation(tolerance)
        return float(max(ndtr(-score), bdtrc(max(-1, self.lost - self.gained - 1), int(self.rows), tolerance)))

    def rows_needed(self, tolerance: float, risk: float) -> int | None:
        """How many samples with these shares would show the loss to be within the tolerance, if any number would."""

        def excess(rows: float) -> float:
            factor = rows / self.rows
            return Change(rows, factor * self.lost, factor * self.gained)._excess(tolerance, risk)

        return None if excess(_MOST_ROWS) > 0 else int(brentq(excess, 1e-3, _MOST_ROWS, xtol=0.01)) + 1

    def _upper(self, risk: float) -> float:
        return 1.0 if self._excess(1.0, risk) >= 0 else float(brentq(self._excess, self.loss, 1.0, args=(risk,)))

    def _excess(self, loss: float, risk: float) -> float:
        """At most 0 if too few samples were lost for the true loss to be `loss`."""
        return self.lost - self.gained + _CONTINUITY - self.rows * loss - ndtri(risk) * self._deviation(loss)

    def _deviation(self, loss: float) -> float:
        """Of `lost − gained`, were that the true loss."""
        linear = loss * (2 * self.rows - self.lost + self.gained) - self.lost - self.gained
        discriminant = linear**2 + 8 * self.rows * self.gained * loss * (1 - loss)
        likeliest_gain = (max(discriminant, 0) ** 0.5 - linear) / (4 * self.rows)
        variance = self.rows * (2 * likeliest_gain + loss * (1 - loss))
        return max(variance, 0) ** 0.5
