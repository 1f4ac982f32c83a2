"""The upper bound U on the clean training loss under poison, and the poison that comes nearest to it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from art_cl.certificates.linear.exact import solve_exact
from art_cl.certificates.linear.fast import solve_fast
from art_cl.certificates.linear.matrices import Matrix
from art_cl.certificates.linear.model import TOLERANCE
from art_cl.certificates.linear.problem import Adversary, Problem, Solution
from art_cl.certificates.linear.region import Region
from art_cl.progress import Tick, silent

_RELATIVE_GAP = 2e-3


def upper_bounds(
    z: Matrix,
    cap: float,
    region: Region,
    signs: np.ndarray,
    budgets: Sequence[float],
    solver: str = "fast",
    start: Solution | None = None,
    tick: Tick = silent,
) -> tuple[np.ndarray, list[Solution]]:
    """U = min over ‖θ‖² ≤ cap of L(θ) + budget · max over the region of hinge(θ), for one head and each budget.

    Any feasible θ gives a true bound, so each is the exact float64 value at the best point that any solve found.
    """
    clean = Problem(z, np.full(z.shape[0], 1 / z.shape[0]), cap)
    problems = [replace(clean, attacker=Adversary(region, signs, budget)) for budget in budgets]
    candidates = [np.zeros(z.shape[1])] + ([] if start is None else [start.theta])
    solutions = []
    for problem in problems:
        start = solve_fast(problem, TOLERANCE / 2, _RELATIVE_GAP, start) if solver == "fast" else solve_exact(problem)
        solutions.append(start)
        candidates.append(start.theta)
        tick(len(solutions) / len(problems))
    return np.array([min(map(problem.value, candidates)) for problem in problems]) + TOLERANCE, solutions


def worst_poison(region: Region, solution: Solution, nb_samples: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The attacker's best reply as `nb_samples` samples: distinct points, their labels, and the copies of each."""
    shares = solution.shares + 1e-12
    copies = np.diff(np.rint(nb_samples * np.cumsum(shares) / shares.sum()), prepend=0)
    labels = np.flatnonzero(copies)
    for inwards in (1e-6, 1e-3, 1.0):  # rounding may put a point of the edge just outside
        points = (region.centres + (1 - inwards) * solution.offsets)[labels]
        if region.contains(points, labels).all():
            break
    return points, labels, copies[labels]
