"""The convex problem behind both training and the bound, and what makes an answer to it trustworthy."""

from dataclasses import dataclass

import numpy as np

from art_cl.certificates.linear.matrices import Matrix, hinge, signed
from art_cl.certificates.linear.region import Region


@dataclass(frozen=True, eq=False)
class Adversary:
    """May add `budget` samples for each clean sample, anywhere in `region`.

    `signs` are the classes' signs for this head.
    """

    region: Region
    signs: np.ndarray
    budget: float


@dataclass(frozen=True, eq=False)
class Solution:
    """A model, and the dual point that shows how good it is.

    `pull` is each sample's multiplier in [0, 1]. The attacker's best reply puts `shares[c]` of its budget on the centre
    of class c plus `offsets[c]`.
    """

    theta: np.ndarray
    pull: np.ndarray
    shares: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise Σ weights · hinge(z·θ), plus the attacker's budget times its worst hinge, over ‖θ‖² ≤ cap."""

    z: Matrix
    weights: np.ndarray
    cap: float
    attacker: Adversary | None = None

    def feasible(self, theta: np.ndarray) -> np.ndarray:
        """`theta` pulled into the ball; whatever a solver returns becomes a model that may be evaluated."""
        if not np.isfinite(theta).all():
            return np.zeros_like(theta)
        return theta * min(1.0, (1 - 1e-12) * np.sqrt(self.cap) / (np.linalg.norm(theta) or 1e-300))

    def value(self, theta: np.ndarray) -> float:
        """The exact objective at the feasible point nearest to `theta`: never below the minimum."""
        theta = self.feasible(theta)
        loss = float(self.weights @ hinge(self.z @ theta))
        if self.attacker is None:
            return loss
        return loss + self.attacker.budget * self.attacker.region.worst_hinge(theta, self.attacker.signs)

    def floor(self, solution: Solution) -> float:
        """The dual value: never above the minimum."""
        height, slope = self.tangent(solution)
        return float(height - np.sqrt(self.cap) * np.linalg.norm(slope))

    def gap(self, solution: Solution) -> float:
        """How far at most the solution's model is from the minimum."""
        return self.value(solution.theta) - self.floor(solution)

    def tangent(self, solution: Solution) -> tuple[float, np.ndarray]:
        """The plane height − slope·θ that the multipliers put under the objective."""
        pull = self.weights * np.clip(solution.pull, 0, 1)
        height, slope = pull.sum(), self.z.T @ pull
        if self.attacker is not None:
            shares = self.attacker.budget * solution.shares
            height += shares.sum()
            slope += shares @ signed(self.attacker.region.centres + solution.offsets, self.attacker.signs)
        return float(height), slope
