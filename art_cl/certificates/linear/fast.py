"""The method of multipliers, with L-BFGS inside. Soundness never rests on it: see `Problem.value` and `floor`."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_limits

from art_cl.certificates.linear.matrices import Matrix, count_nonzero
from art_cl.certificates.linear.problem import Adversary, Problem, Solution

EFFORT = 1_500
_LEAST_SOFTNESS = 0.001
_STIFFEST_ROW = 10
_MOST_RANK, _NEGLIGIBLE = 48, 1e-9


def solve_fast(
    problem: Problem, gap: float, relative_gap: float = 0.0, start: Solution | None = None, effort: int = EFFORT
) -> Solution:
    """Iterate until the value is within `gap`, or `relative_gap` of itself, of the minimum, or for `effort` steps."""
    problem = replace(problem, z=_quickest_form(problem.z))
    quick = _factored(problem.z)
    (nb_samples, width), attacker = problem.z.shape, problem.attacker
    classes = 0 if attacker is None else attacker.region.nb_classes
    theta, pull = (np.zeros(width), np.zeros(nb_samples)) if start is None else (start.theta, start.pull)
    best = best_dual = state = Solution(theta, pull, np.zeros(classes), np.zeros((classes, width - 1)))
    value, floor = problem.value(theta), problem.floor(state)
    softness, steps = 1.0, 30
    with threadpool_limits(1):  # numpy's and scipy's thread pools take turns here, and fight over the cores
        while effort > 0 and value - floor > max(gap, relative_gap * value):
            effort -= steps
            state = _round(problem, quick, state, softness, steps)
            new_value, new_floor, (height, slope) = (
                problem.value(state.theta),
                problem.floor(state),
                problem.tangent(state),
            )
            if new_value < value:
                value, best = new_value, state
            if new_floor > floor:
                floor, best_dual = new_floor, state
            # Sharper kinks speed the multipliers up and slow L-BFGS down, so help whichever is further behind.
            if height - slope @ state.theta - new_floor < (new_value - new_floor) / 2:
                softness = max(_LEAST_SOFTNESS, softness / 2)
            else:
                steps = steps * 3 // 2
    return replace(best_dual, theta=problem.feasible(best.theta))


def _round(problem: Problem, z: Matrix, state: Solution, softness: float, steps: int) -> Solution:
    """Minimise the objective with every kink rounded off about the present multipliers, then update them.

    `z` multiplies as the problem's samples do.
    """
    weights, radius = problem.weights, np.sqrt(problem.cap)
    # A sample that stands for thousands of copies would otherwise be a wall that L-BFGS cannot follow.
    soft = softness * np.maximum(1, weights / weights.min() / _STIFFEST_ROW)

    def reply(theta: np.ndarray) -> tuple[float, np.ndarray, Solution]:
        slack = 1 - z @ theta
        pull = np.clip(state.pull + slack / soft, 0, 1)
        value = weights @ (pull * slack - soft / 2 * (pull - state.pull) ** 2)
        slope = -(z.T @ (weights * pull))
        if problem.attacker is None:
            return value, slope, replace(state, theta=theta, pull=pull)
        damage, damage_slope, shares, offsets = _attacker_reply(problem.attacker, state, theta, softness)
        return value + damage, slope + damage_slope, Solution(theta, pull, shares, offsets)

    scale = np.append(_step_scale(problem, state, soft), 1.0)

    # The ball is the shadow of a sphere in one more dimension, where no constraint is left.
    def lifted(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        point = scale * scaled
        length = np.linalg.norm(point)
        value, slope, _ = reply(radius / length * point[:-1])
        slope = np.append(slope, 0.0)
        return value, scale * radius / length * (slope - (slope @ point) / length**2 * point)

    # A height of exactly 0 is a saddle from which no step would lead into the ball.
    height = np.sqrt(max(1e-6, 1 - state.theta @ state.theta / problem.cap))
    options = {"maxiter": steps, "maxls": 60, "ftol": 1e-14, "gtol": 1e-10}
    start = np.append(state.theta / radius, height) / scale
    point = scale * minimize(lifted, start, jac=True, method="L-BFGS-B", options=options).x
    return reply(radius / np.linalg.norm(point) * point[:-1])[2]


def _step_scale(problem: Problem, state: Solution, soft: np.ndarray) -> np.ndarray:
    """Shorter steps for features that bend the objective far more than the ball does, as common words do."""
    margins = problem.z @ state.theta
    pull = np.clip(state.pull + (1 - margins) / soft, 0, 1)
    bent = np.flatnonzero((pull > 0) & (pull < 1))
    curvature = (problem.z[bent] ** 2).T @ (problem.weights / soft)[bent]
    ball = max(1e-3, abs((problem.weights * state.pull) @ margins)) / problem.cap
    return (1 + curvature / (30 * ball)) ** -0.5


def _attacker_reply(
    attacker: Adversary, state: Solution, theta: np.ndarray, softness: float
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    region, signs, w = attacker.region, attacker.signs, theta[:-1]
    stiffness = softness / region.radii**2
    offsets = region.nearest_offsets(state.offsets - (signs / stiffness)[:, None] * w)
    points = region.centres + offsets
    losses = 1 - signs * (points @ w + theta[-1]) - stiffness / 2 * ((offsets - state.offsets) ** 2).sum(axis=1)
    shares = _within_simplex(state.shares + losses / softness)
    damage = shares @ losses - softness / 2 * ((shares - state.shares) ** 2).sum()
    slope = -np.append((shares * signs) @ points, shares @ signs)
    return attacker.budget * damage, attacker.budget * slope, shares, offsets


def _within_simplex(shares: np.ndarray) -> np.ndarray:
    """The nearest non-negative vector whose sum is at most 1."""
    excess = (np.cumsum(np.sort(shares)[::-1]) - 1) / np.arange(1, len(shares) + 1)
    return np.maximum(0.0, shares - max(0.0, excess.max()))


def _quickest_form(z: Matrix) -> Matrix:
    return sparse.csr_array(z) if not sparse.issparse(z) and z.size > 1e6 and count_nonzero(z) < z.size / 4 else z


def _factored(z: Matrix) -> Matrix:
    """Behind a map, samples vary in a few directions, and two thin factors are multiplied far sooner than the whole."""
    if sparse.issparse(z) or z.size < 1e6 or min(z.shape) < 4 * _MOST_RANK:
        return z
    mixtures = np.random.default_rng(0).standard_normal((_MOST_RANK, len(z))) @ z
    _, sizes, axes = np.linalg.svd(mixtures, full_matrices=False)
    axes = axes[sizes > _NEGLIGIBLE * sizes[0]]
    return z if len(axes) > 0.75 * _MOST_RANK else aslinearoperator(z @ axes.T) @ aslinearoperator(axes)
