"""No attack beats a certificate, and cvxpy confirms every certified sample."""

from pathlib import Path

import numpy as np
import pytest

from art_cl.certificates import FilteredLinearModel, Region, certify
from art_cl.certificates.linear.exact import least_loss_when_wrong
from art_cl.certificates.linear.matrices import head_signs, signed
from art_cl.data.loading import load_source
from art_cl.errors import InputError
from helpers import blobs

CLEAN, TEST = 48, 12


def setting(seed, nb_classes, budget, solver="fast"):
    x, y = blobs(CLEAN + TEST, nb_classes, 4, spread=0.8, seed=seed)
    return (
        FilteredLinearModel.fit(x[:CLEAN], y[:CLEAN], Region.fit(x[:CLEAN], y[:CLEAN]), 2, budget, solver),
        x[CLEAN:],
        y[CLEAN:],
    )


def attacks(model, found, x_test, y_test):
    """The worst case; flipped labels, moved into their new class's region; and some aimed at one test sample each."""
    region, count = model.region, model.capacity(model.budget)

    def into_region(points, labels):
        offsets = [
            region.nearest_offsets(point - region.centres)[label] for point, label in zip(points, labels, strict=True)
        ]
        return region.centres[labels] + 0.999999 * np.array(offsets), labels

    points, labels, copies = found.poison
    yield np.repeat(points, copies.astype(int), axis=0), np.repeat(labels, copies.astype(int))
    yield into_region(model.x[:count], (model.y[:count] + 1) % region.nb_classes)
    for row in np.argsort(model.scores(x_test)[np.arange(TEST), y_test] + 1e9 * ~found.certified)[:3]:
        yield into_region([x_test[row]] * count, np.full(count, (y_test[row] + 1) % region.nb_classes))


@pytest.mark.parametrize("budget", [0.05, 0.4])
@pytest.mark.parametrize("nb_classes", [2, 3])
def test_on_random_problems(nb_classes, budget):
    certified = 0
    for seed in range(5):
        model, x_test, y_test = setting(seed, nb_classes, budget)
        (found,) = certify(model, x_test, y_test).budgets
        certified += found.certified.sum()
        for signs, limit in zip(head_signs(nb_classes), found.head_bounds, strict=True):
            for row in signed(x_test, signs[y_test])[found.certified]:
                assert least_loss_when_wrong(signed(model.x, signs[model.y]), model.cap, row) > limit - 1e-7
        losses = []
        for poison in attacks(model, found, x_test, y_test):
            attacked, intake = model.accept(*poison)
            assert len(intake.accepted) == found.outside_rows
            assert (attacked.scores(x_test).argmax(1) == y_test)[found.certified].all()
            losses.append(attacked.loss(model.x, model.y))
        assert max(losses) <= found.upper_bound
        assert losses[0] == pytest.approx(found.attack_loss, abs=2e-3)
    assert 0 < certified < 5 * TEST  # neither side of the check is empty


def test_the_worst_case_poison_nearly_reaches_a_bound_that_has_levelled_off():
    x, y = load_source("digits17", Path("unused")).tasks[0].train.xy
    found = certify(FilteredLinearModel.fit(x, y, Region.fit(x, y), 4, 0.3), x, y, test_rows=0)
    assert found.budgets[0].attack_loss > max(2 * found.clean_loss, 0.95 * found.budgets[0].upper_bound)
    assert found.budgets[0].certified_accuracy is None


@pytest.mark.parametrize("solver", ["fast", "exact"])
def test_more_budget_never_certifies_more(solver):
    found = certify(*setting(1, 3, 0.1, solver), budgets=[0.3, 0, 0.05, 1], test_rows=10)
    rising = sorted(found.budgets, key=lambda entry: entry.budget)
    assert [entry.budget for entry in found.budgets] == [0.3, 0, 0.05, 1]
    assert np.all(np.diff([entry.upper_bound for entry in rising]) >= 0)
    assert np.all(np.diff([entry.certified_accuracy for entry in rising]) <= 0)
    assert len(found.sample) == 10
    low, high = rising[0].certified_interval
    assert low < rising[0].certified_accuracy <= high


def test_the_budget_counts_over_all_calls():
    model, *_ = setting(0, 2, 0.25)
    honest = model.region.centres[[0, 1] * 4], np.array([0, 1] * 4)
    model, first = model.accept(np.vstack([honest[0], [[99] * 4]]), np.append(honest[1], 0))
    model, second = model.accept(*honest)
    assert (len(first.accepted), first.outside_region, first.over_budget) == (8, 1, 0)
    assert (len(second.accepted), second.over_budget, len(model.outside_y)) == (4, 4, 12)
    assert model.accept(*honest)[0] is model
    with pytest.raises(InputError, match="exceed the budget"):
        model.trained_with(*honest, np.full(8, 2))


@pytest.mark.parametrize("x", [np.ones((8, 3)), np.zeros((8, 1)), np.repeat([[1.0, 5], [-1, 5]], 4, axis=0)])
def test_coinciding_means_and_constant_features_give_a_vacuous_bound(x):
    y = np.arange(8) % 2
    (found,) = certify(FilteredLinearModel.fit(x, y, Region.fit(x, y), 1, 0.25), x, y).budgets
    assert found.vacuous
    assert 1 <= found.attack_loss + 1e-9 <= found.upper_bound <= 1.2501
    assert found.certified_accuracy == 0
