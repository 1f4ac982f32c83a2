"""The same problems as second-order cone programs, solved by Clarabel through cvxpy."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from art_cl.certificates.linear.matrices import Matrix, count_nonzero
from art_cl.certificates.linear.problem import Problem, Solution
from art_cl.errors import InputError, RunError

MAX_FEATURES = 4_000
MAX_VALUES = 5_000_000


def fits_exact_solver(rows: Matrix) -> bool:
    return rows.shape[1] <= MAX_FEATURES and count_nonzero(rows) <= MAX_VALUES


def check_exact_size(nb_features: int, nb_values: int) -> None:
    if nb_features > MAX_FEATURES or nb_values > MAX_VALUES:
        raise InputError(
            f"The problem has {nb_features:,} features and {nb_values:,} non-zero values, too large for the exact "
            f"solver (at most {MAX_FEATURES:,} and {MAX_VALUES:,}); use the fast one."
        )


def solve_exact(problem: Problem) -> Solution:
    import cvxpy as cp

    theta, losses = cp.Variable(problem.z.shape[1]), cp.Variable(problem.z.shape[0], nonneg=True)
    margins = losses >= 1 - sparse.csr_array(problem.z) @ theta
    objective, constraints = problem.weights @ losses, [margins, cp.norm(theta) <= np.sqrt(problem.cap)]
    if (attacker := problem.attacker) is None:
        _solve(objective, constraints)
        return Solution(theta.value, margins.dual_value / problem.weights, np.zeros(0), np.zeros((0, theta.size - 1)))

    region, w, worst = attacker.region, theta[:-1], cp.Variable(nonneg=True)
    splits, bounds = [], []
    for c, sign in enumerate(attacker.signs):
        # The most that w·offset can be over sphere ∩ slab is the cheapest split of w between the two.
        across, along = cp.Variable(w.size), cp.Variable()
        gain = region.radii[c] * cp.norm(across) + region.slabs[c] * cp.abs(along)
        splits.append(-sign * w == across + along * region.axes[c])
        bounds.append(worst >= 1 - sign * (region.centres[c] @ w + theta[-1]) + gain)
    _solve(objective + attacker.budget * worst, constraints + splits + bounds)
    masses = np.maximum(1e-12, np.ravel([bound.dual_value for bound in bounds]))
    offsets = region.nearest_offsets(np.array([split.dual_value for split in splits]) / masses[:, None])
    return Solution(
        theta.value, margins.dual_value / problem.weights, masses / max(attacker.budget, masses.sum()), offsets
    )


def least_loss_when_wrong(z: Matrix, cap: float, row: np.ndarray) -> float:
    """The least mean hinge loss on `z` among models that give the signed test `row` no positive margin."""
    import cvxpy as cp

    theta = cp.Variable(z.shape[1])
    loss = cp.sum(cp.pos(1 - sparse.csr_array(z) @ theta)) / z.shape[0]
    return _solve(loss, [cp.norm(theta) <= np.sqrt(cap), row @ theta <= 0])


def _solve(objective: Any, constraints: list[Any]) -> float:
    import cvxpy as cp

    program = cp.Problem(cp.Minimize(objective), constraints)
    try:
        with warnings.catch_warnings(action="ignore"):  # an inaccurate answer is caught by its duality gap
            program.solve(solver=cp.CLARABEL)
    except cp.SolverError as error:
        raise RunError("The exact solver failed on this problem; use the fast one.") from error
    if program.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise RunError(f"The exact solver ended with the status {program.status}; use the fast one.")
    return float(program.value)
