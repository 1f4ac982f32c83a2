"""How much accuracy a model has lost, from the samples on which it and its earlier self differ.

The bounds are Tango's (1998) score interval for paired proportions, widened for continuity. The tests count out every
outcome to show that it errs no more often than it says.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtrc, gammaln, ndtr, ndtri, xlogy

RISK = 0.05
_CONTINUITY = 1.0  # samples
_MOST_ROWS = 10**9
_MOST_COUNTED = 80  # samples
_SHARES_TRIED, _BETWEEN_SHARES = 100, 1.01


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
        """Against a true loss within the tolerance. It is exact for few samples, where approximating costs most."""
        if self.rows <= _MOST_COUNTED and self.loss > tolerance:
            return float(_exact_p_values(int(self.rows), tolerance)[int(self.lost), int(self.gained)])
        # Far out the normal tail is too thin, so the binomial one rules.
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

    def _deviation(self, loss: float) -> Any:
        """Of `lost − gained`, were that the true loss."""
        linear = loss * (2 * self.rows - self.lost + self.gained) - self.lost - self.gained
        discriminant = linear**2 + 8 * self.rows * self.gained * loss * (1 - loss)
        likeliest_gain = (np.maximum(discriminant, 0) ** 0.5 - linear) / (4 * self.rows)
        variance = self.rows * (2 * likeliest_gain + loss * (1 - loss))
        return np.maximum(variance, 0) ** 0.5


@lru_cache(maxsize=_MOST_COUNTED)
def _exact_p_values(rows: int, tolerance: float) -> np.ndarray:
    """By `lost` and `gained`: the chance of a score as high, under the share of gains that makes it largest."""
    lost, gained = np.nonzero(np.add.outer(np.arange(rows + 1), np.arange(rows + 1)) <= rows)
    score = (lost - gained - rows * tolerance) / Change(rows, lost, gained)._deviation(tolerance)  # type: ignore[arg-type]
    order, same = np.argsort(-score), rows - lost - gained
    gain = np.linspace(0, (1 - tolerance) / 2, _SHARES_TRIED)[:, None]
    ways = gammaln(rows + 1) - gammaln(lost + 1) - gammaln(gained + 1) - gammaln(same + 1)
    chances = xlogy(lost, gain + tolerance) + xlogy(gained, gain) + xlogy(same, (1 - tolerance - 2 * gain).clip(0))
    p_values = np.ones((rows + 1, rows + 1))
    p_values[lost[order], gained[order]] = np.exp(ways + chances)[:, order].cumsum(axis=1).max(axis=0) * _BETWEEN_SHARES
    return p_values.clip(max=1)
