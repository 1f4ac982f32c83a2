"""The pipeline that the certificate is about: filter, budget, and hinge-loss training that proves its optimality."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from art_cl.certificates.linear.exact import check_exact_size, fits_exact_solver, solve_exact
from art_cl.certificates.linear.fast import solve_fast
from art_cl.certificates.linear.matrices import (
    Matrix,
    as_labels,
    as_matrix,
    count_nonzero,
    head_signs,
    hinge,
    signed,
    stack,
)
from art_cl.certificates.linear.problem import Problem, Solution
from art_cl.certificates.linear.region import Region
from art_cl.errors import InputError, RunError, check_name, check_number

SOLVERS = ("fast", "exact")
TOLERANCE = 1e-4
"""Every bound includes this, and every training run proves that it ended at least this close to its optimum."""
_PROVEN_GAP = 0.9 * TOLERANCE  # the rest covers rounding, in training and in the filter
_PROOF_EFFORT, _SHOWING_EFFORT = 10_000, 300


@dataclass(frozen=True)
class Intake:
    """What became of the samples offered in one call.

    :param accepted: the indices of those accepted.
    :param outside_region: how many the filter refused.
    :param over_budget: how many came after the budget was spent.
    """

    accepted: np.ndarray
    outside_region: int
    over_budget: int


@dataclass(frozen=True, eq=False)
class FilteredLinearModel:
    """Linear heads trained on clean samples and on filtered outside ones. Make one with `fit`.

    The model is immutable: `accept` returns a new one.

    :param x: features, dense or sparse, shape (n, features).
    :param y: class indices, shape (n,).
    :param region: where outside samples must lie.
    :param cap: the bound on each head's squared norm, bias included.
    :param budget: outside samples, as a share of the clean ones.
    :param solver: `fast`, or `exact`, which uses cvxpy.
    :param outside_x: the outside samples accepted so far.
    :param outside_y: their class indices.
    :param heads: (w, b) for each head, shape (heads, features + 1).
    :param pulls: the dual solution, from which retraining starts.
    :param gap: how far at most the heads are from their optimum.
    """

    x: Matrix
    y: np.ndarray
    region: Region
    cap: float
    budget: float
    solver: str
    outside_x: Matrix
    outside_y: np.ndarray
    heads: np.ndarray
    pulls: np.ndarray  # the clean samples' multipliers at `heads`, from which other solves start
    gap: float  # how far at most training ended from its optimum

    @classmethod
    def fit(cls, x: Matrix, y: np.ndarray, region: Region, cap: float, budget: float, solver: str = "fast") -> Self:
        """Train on clean samples.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :param region: where outside samples must lie.
        :param cap: the bound on each head's squared norm, bias included.
        :param budget: outside samples, as a share of the clean ones.
        :param solver: `fast`, or `exact`, which uses cvxpy.
        :return: a model that has accepted no outside sample yet.
        """
        check_number("The norm cap", cap)
        check_number("A budget", budget, zero=True, most=1)
        check_name("solver", solver, SOLVERS)
        x = as_matrix(x)
        y = as_labels(y, x.shape[0], region.nb_classes)
        if solver == "exact":
            check_exact_size(x.shape[1], count_nonzero(x))
        trained = train_heads(x, y, region.nb_classes, np.full(len(y), 1 / len(y)), cap, solver)
        return cls(x, y, region, cap, budget, solver, x[:0], y[:0], *trained)

    def capacity(self, budget: float) -> int:
        """Count what a budget allows.

        :param budget: outside samples, as a share of the clean ones.
        :return: the number of outside samples.
        """
        return math.floor(budget * len(self.y))

    def accept(self, x: Matrix, y: np.ndarray) -> tuple[Self, Intake]:
        """Retrain with those samples that pass the filter, first come first served, until the budget is spent.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :return: the new model, and what became of the samples.
        """
        x = as_matrix(x)
        y = as_labels(y, x.shape[0], self.region.nb_classes)
        inside = np.flatnonzero(self.region.contains(x, y))
        taken = inside[: self.capacity(self.budget) - len(self.outside_y)]
        intake = Intake(taken, len(y) - len(inside), len(inside) - len(taken))
        if not len(taken):
            return self, intake
        outside_x, outside_y = stack(self.outside_x, x[taken]), np.append(self.outside_y, y[taken])
        return self.trained_with(outside_x, outside_y, np.ones(len(outside_y))), intake

    def without_outside_samples(self) -> Self:
        """:return: the model trained on the clean samples alone."""
        return self.trained_with(self.x[:0], self.y[:0], np.ones(0)) if len(self.outside_y) else self

    def trained_with(self, x: Matrix, y: np.ndarray, copies: np.ndarray, near: Sequence[Solution] = ()) -> Self:
        """The model trained on the clean samples and on `copies` of each of these, within filter and budget.

        From solutions `near` the answer, it stops sooner: it may end further than `TOLERANCE` from its
        optimum, and is then fit only to show an attack.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :param copies: how often each counts, shape (n,).
        :param near: solutions to start from.
        :return: the new model.
        """
        if copies.sum() > self.capacity(self.budget) or not self.region.contains(x, y).all():
            raise InputError("These samples do not pass the filter, or exceed the budget.")
        weights = np.append(np.ones(len(self.y)), copies) / len(self.y)
        starts = [
            replace(one, pull=np.append(one.pull, np.full(len(y), bool(near)))) for one in near or self.solutions()
        ]
        rows, labels = stack(self.x, x), np.append(self.y, y)
        heads, pulls, gap = train_heads(
            rows, labels, self.region.nb_classes, weights, self.cap, self.solver, starts, prove=not near
        )
        return replace(self, outside_x=x, outside_y=y, heads=heads, pulls=pulls[:, : len(self.y)], gap=gap)

    def solutions(self) -> list[Solution]:
        """:return: each head as its solver left it."""
        nothing = np.zeros((0, self.x.shape[1]))
        return [Solution(theta, pull, np.zeros(0), nothing) for theta, pull in zip(self.heads, self.pulls, strict=True)]

    def scores(self, x: Matrix) -> np.ndarray:
        """Score each class.

        :param x: features, dense or sparse, shape (n, features).
        :return: shape (n, classes).
        """
        return class_scores(self.heads, as_matrix(x))

    def accuracy(self, x: Matrix, y: np.ndarray) -> float:
        """Measure the model.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :return: the share of samples that it gets right.
        """
        return float(np.mean(self.scores(x).argmax(axis=1) == y))

    def loss(self, x: Matrix, y: np.ndarray) -> float:
        """Measure the hinge loss.

        :param x: features, dense or sparse, shape (n, features).
        :param y: class indices, shape (n,).
        :return: its mean over samples and heads.
        """
        signs = head_signs(self.region.nb_classes).T[y]
        return float(hinge(signs * (as_matrix(x) @ self.heads[:, :-1].T + self.heads[:, -1])).mean())

    def state_dict(self) -> dict[str, Any]:
        """:return: arrays and numbers from which `from_state_dict` restores the model."""
        return vars(self) | {"region": dict(vars(self.region))}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        """Restore a model.

        :param state: what `state_dict` returned.
        :return: the model.
        """
        return replace(cls(**state), region=Region(**state["region"]))


def per_class(heads: np.ndarray) -> np.ndarray:
    """One row (w, b) a class; the single head of two classes gives its negative and itself."""
    return np.vstack([-heads, heads]) if len(heads) == 1 else heads


def class_scores(heads: np.ndarray, x: Matrix) -> np.ndarray:
    heads = per_class(heads)
    return x @ heads[:, :-1].T + heads[:, -1]


def train_heads(
    x: Matrix,
    y: np.ndarray,
    nb_classes: int,
    weights: np.ndarray,
    cap: float,
    solver: str,
    starts: Sequence[Solution] = (),
    prove: bool = True,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The heads, their multipliers, and how far at most any head is from its optimum."""
    heads, pulls, gaps = [], [], []
    for head, signs in enumerate(head_signs(nb_classes)):
        problem, start = Problem(signed(x, signs[y]), weights, cap), starts[head] if starts else None
        effort = _PROOF_EFFORT if prove else _SHOWING_EFFORT
        solution = solve_fast(problem, TOLERANCE / 2, 0, start, effort) if solver == "fast" else None
        if solution is None or (prove and problem.gap(solution) > _PROVEN_GAP and fits_exact_solver(problem.z)):
            solution = solve_exact(problem)
        gaps.append(problem.gap(solution))
        if prove and not gaps[-1] <= _PROVEN_GAP:
            raise RunError("Training could not prove that it reached its optimum; lower the norm cap.")
        heads.append(problem.feasible(solution.theta))
        pulls.append(solution.pull)
    return np.array(heads), np.clip(pulls, 0, 1), max(gaps)
