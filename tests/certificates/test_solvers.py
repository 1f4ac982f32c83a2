import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from art_cl.certificates import FilteredLinearModel, Region, certify
from art_cl.certificates.linear import bound, exact, fast, model, wrong_models
from art_cl.certificates.linear.exact import least_loss_when_wrong, solve_exact
from art_cl.certificates.linear.fast import solve_fast
from art_cl.certificates.linear.matrices import as_matrix, head_signs, signed
from art_cl.certificates.linear.per_sample import bounds_cleared, loss_floors
from art_cl.certificates.linear.problem import Adversary, Problem, Solution
from art_cl.data.loading import load_source
from art_cl.errors import InputError, RunError
from helpers import blobs


@given(
    seed=st.integers(0, 999),
    nb_classes=st.integers(2, 4),
    budget=st.sampled_from([None, 0, 0.02, 0.3, 1]),
    cap=st.sampled_from([0.1, 2, 50]),
    spread=st.sampled_from([0.3, 2]),
    form=st.sampled_from([np.array, sparse.csr_array]),
)
def test_fast_against_exact(seed, nb_classes, budget, cap, spread, form):
    x, y = blobs(48, nb_classes, 4, spread, seed)
    signs = head_signs(nb_classes)[0]
    attacker = None if budget is None else Adversary(Region.fit(x, y), signs, budget)
    problem = Problem(signed(form(x), signs[y]), np.full(48, 1 / 48), cap, attacker)
    quick, true = solve_fast(problem, gap=1e-4), solve_exact(problem)
    optimum = problem.value(true.theta)
    assert problem.floor(true) == pytest.approx(optimum, abs=1e-3)
    assert problem.floor(quick) - 1e-6 <= optimum <= problem.value(quick.theta) + 1e-6
    assert problem.value(quick.theta) <= optimum + 2e-4


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("features", [5, 80])
def test_per_sample_search_finds_nearly_all_that_cvxpy_does(form, features):
    x, y = blobs(80, features=features, spread=1.8)
    fitted = FilteredLinearModel.fit(x[:60], y[:60], Region.fit(x[:60], y[:60]), {5: 0.8, 80: 0.005}[features], 0)
    z, bounds = signed(x, 2.0 * y - 1), fitted.loss(x[:60], y[:60]) + np.array([0.002, 0.02, 0.1, 0.3])
    true = np.searchsorted(bounds, [least_loss_when_wrong(z[:60], fitted.cap, row) for row in z[60:]])
    found = bounds_cleared(
        form(z[:60]), fitted.cap, fitted.solutions()[0], form(z[60:]), bounds, np.full(20, 4), torch.device("cpu")
    )
    assert len(set(true)) > 1
    assert (found <= true).all()
    assert (true - found).sum() <= 1


@given(seed=st.integers(0, 999))
def test_any_multipliers_give_a_true_floor(seed):
    x, y = blobs(21, spread=2, seed=seed)
    z, pulls = signed(x, 2.0 * y - 1), np.random.default_rng(seed).normal(0.3, 0.5, (50, 20))
    assert (
        loss_floors(z[1:], 0.5, pulls, z[:1] / np.linalg.norm(z[0]))[0]
        <= least_loss_when_wrong(z[1:], 0.5, z[0]) + 1e-7
    )


@pytest.mark.parametrize("answer", [np.nan, 1e9, 0.1])
def test_a_broken_solver_only_loosens_the_certificate(answer, monkeypatch):
    x, y = blobs(80)
    fitted = FilteredLinearModel.fit(x[:50], y[:50], Region.fit(x[:50], y[:50]), 1, 0.1, "exact")
    (true,) = certify(fitted, x[50:], y[50:]).budgets
    monkeypatch.setattr(
        bound, "solve_exact", lambda _: Solution(np.full(4, answer), np.zeros(50), np.zeros(2), np.zeros((2, 3)))
    )
    monkeypatch.setattr(wrong_models, "MAX_ROUNDS", 1)
    monkeypatch.setattr(wrong_models, "STEPS_A_ROUND", 1)
    (loose,) = certify(fitted, x[50:], y[50:]).budgets
    assert true.upper_bound - 1e-7 <= loose.upper_bound <= 1.1 + model.TOLERANCE
    assert true.certified.any()
    assert not (loose.certified & ~true.certified).any()


def test_training_that_proves_nothing_is_refused(monkeypatch):
    x, y = blobs(40, spread=2)
    arguments = (x, y, Region.fit(x, y), 1, 0.1)
    expected = FilteredLinearModel.fit(*arguments).loss(x, y)
    monkeypatch.setattr(model, "_PROOF_EFFORT", 0)
    assert FilteredLinearModel.fit(*arguments).loss(x, y) == pytest.approx(expected, abs=model.TOLERANCE)  # by cvxpy
    monkeypatch.setattr(exact, "MAX_VALUES", 10)
    with pytest.raises(RunError, match="could not prove"):
        FilteredLinearModel.fit(*arguments)
    with pytest.raises(InputError, match="too large for the exact solver"):
        FilteredLinearModel.fit(*arguments, solver="exact")


def test_mnist17_bound_is_within_a_percent_of_the_exact_one(real_data):
    (task,) = load_source("mnist17", real_data).tasks
    x, signs = as_matrix(task.train.x), head_signs(2)[0]
    (found,), _ = bound.upper_bounds(signed(x, signs[task.train.y]), 0.8, Region.fit(x, task.train.y), signs, [0.3])
    assert 0.06288 <= found <= 1.01 * 0.06288


def test_samples_of_low_rank_are_solved_as_well_through_their_factors():
    rng = np.random.default_rng(0)
    z = (rng.normal(size=(4000, 5)) + 0.5) @ rng.normal(size=(5, 300)) / 20
    problem = Problem(z, np.full(len(z), 1 / len(z)), 2.0)
    assert not isinstance(fast._factored(z), np.ndarray)
    assert isinstance(fast._factored(z + 1e-3 * rng.normal(size=z.shape)), np.ndarray)
    assert problem.gap(fast.solve_fast(problem, 1e-5)) <= 1e-5
