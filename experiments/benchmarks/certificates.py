"""The bound and the certified accuracy on MNIST-1-7, beside cvxpy. Needs the MNIST files."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
import torch

from art_cl.certificates import FilteredLinearModel, Region, certify
from art_cl.certificates.linear.bound import upper_bounds
from art_cl.certificates.linear.exact import least_loss_when_wrong, solve_exact
from art_cl.certificates.linear.matrices import as_matrix, head_signs, hinge, signed
from art_cl.certificates.linear.problem import Adversary, Problem, Solution
from art_cl.certificates.linear.wrong_models import WrongModelSearch, _State
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.progress import silent
from experiments.benchmarks.timing import Comparison

CAP, BUDGET, BUDGETS, EXACT_ROWS = 0.8, 0.3, (0.01, 0.03, 0.3), 2


def wrong_model_losses(z: np.ndarray, start: Solution, test_z: np.ndarray) -> np.ndarray:
    """For each test sample, the float64 loss of a model within the cap that gets it wrong.

    No solver can certify a sample under a bound above this, which caps the exact answer without a day of cvxpy.
    """
    search, losses = WrongModelSearch(z, CAP, start, torch.device("cpu")), []
    assert search._basis is not None
    basis = search._basis.double().numpy()
    for v in np.array_split(test_z / np.linalg.norm(test_z, axis=1, keepdims=True), 16):
        origin = (part.repeat(len(v), 1) for part in (search._theta, search._pull, search._push))
        state = _State(search._compress(v), *origin)
        found = [search.advance(state)[2] for _ in range(10)][-1].double().numpy()
        outside = v - v @ basis @ basis.T
        theta = found[:, :-1] @ basis.T + found[:, -1:] * outside / np.linalg.norm(outside, axis=1, keepdims=True)
        theta -= np.maximum(0, np.sum(theta * v, axis=1, keepdims=True) + 1e-12) * v
        theta *= np.minimum(1, np.sqrt(CAP) / np.linalg.norm(theta, axis=1, keepdims=True))
        losses.append(hinge(theta @ z.T).mean(axis=1))
    return np.concatenate(losses)


def run() -> Iterator[Comparison]:
    (task,) = load_source("mnist17", data_folder(), silent).tasks
    x, y, (signs,) = as_matrix(task.train.x), task.train.y, head_signs(2)
    region, z = Region.fit(x, y), signed(x, signs[y])
    problems = [Problem(z, np.full(len(y), 1 / len(y)), CAP, Adversary(region, signs, budget)) for budget in BUDGETS]

    started = perf_counter()
    (fast,), _ = upper_bounds(z, CAP, region, signs, [BUDGET])
    between = perf_counter()
    exact = problems[-1].value(solve_exact(problems[-1]).theta)
    note = f"{fast:.5f} against {exact:.5f}"
    yield Comparison("bound at budget 0.3", between - started, "cvxpy", perf_counter() - between, note)

    started = perf_counter()
    model = FilteredLinearModel.fit(x, y, region, CAP, BUDGET)
    found = certify(model, task.test.x, task.test.y, BUDGETS)
    between, test_z = perf_counter(), signed(as_matrix(task.test.x), signs[task.test.y])
    for row in test_z[:EXACT_ROWS]:
        least_loss_when_wrong(z, CAP, row)
    each = (perf_counter() - between) / EXACT_ROWS
    losses = wrong_model_losses(z, model.solutions()[0], test_z)
    floors = map(Problem.floor, problems, upper_bounds(z, CAP, region, signs, BUDGETS)[1])
    short = [np.mean(losses > floor) - one.certified.mean() for floor, one in zip(floors, found.budgets, strict=True)]
    note = f"at most {100 * max(short):.1f} points below exact; cvxpy extrapolated from {EXACT_ROWS} samples"
    yield Comparison(f"certifying {len(found.sample):,} samples", between - started, "cvxpy", each * len(test_z), note)
