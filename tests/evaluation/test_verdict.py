import numpy as np
import pytest
from scipy.stats import binom

from art_cl.data.split import Split
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.overlap import count_leaked, independent_samples
from art_cl.evaluation.paired import Change
from art_cl.evaluation.verdict import judge


def compared(sizes, losses, rng, churn=0.02):
    y = np.repeat(np.arange(len(sizes)), sizes)
    luck = rng.random(len(y))
    after = (luck < churn) | (luck >= 2 * churn + np.array(losses)[y])
    return Comparison("old", Split(luck, y), luck >= churn, np.where(after, y, (y + 1) % len(sizes)))


def test_a_ruined_rare_class_is_rejected_and_small_ones_are_named():
    found = judge([compared([20_000, 60, 5], [0, 0.9, 0], np.random.default_rng(0))], [*"abcd"], 2, 10)
    assert (found["verdict"], found["tasks"][0]["passed"]) == ("reject", True)
    assert [(one["samples"], one["status"]) for one in found["groups"]] == [
        (20_000, "passed"),
        (60, "failed"),
        (5, "too-few"),
        (0, "too-few"),
    ]
    assert found["reasons"][0].startswith("the class 'b' fell")


def test_many_classes_at_the_tolerance_are_seldom_taken_for_worse():
    rng, names = np.random.default_rng(0), list(map(str, range(30)))
    verdicts = [judge([compared([80] * 30, [0.1] * 30, rng)], names, 50, 10)["verdict"] for _ in range(200)]
    assert verdicts.count("reject") <= 10


@pytest.mark.parametrize("risk", [0.05, 1e-3, 1e-4])
@pytest.mark.parametrize("rows", [20, 30, 100])
def test_counting_every_outcome_the_p_value_is_valid(rows, risk):
    outcomes = [(lost, gained) for lost in range(rows + 1) for gained in range(rows + 1 - lost)]
    lost, gained = np.array([one for one in outcomes if Change(rows, *one).p_value_beyond(0.1) <= risk]).T
    for gain in np.linspace(0, 0.44, 23):
        differing = binom.pmf(lost + gained, rows, 2 * gain + 0.1)
        assert differing @ binom.pmf(lost, lost + gained, (gain + 0.1) / (2 * gain + 0.1)) <= risk


KINDS = {
    "continuous": lambda rng, count: rng.random((count, 5)),
    "images": lambda rng, count: rng.integers(256, size=(count, 1, 8, 8)),
    "rounded": lambda rng, count: rng.normal(size=(count, 6)).round(),
    "one fine column": lambda rng, count: rng.integers([20_000, 2], size=(count, 2)),
    "eight values": lambda rng, count: rng.integers(2, size=(count, 3)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_samples_that_agree_by_chance_all_count_and_stop_nothing(kind, seed):
    rng = np.random.default_rng(seed)
    test, train, batch = (KINDS[kind](rng, count) for count in (2000, 3000, 500))
    assert len(independent_samples(test, train)) == len(independent_samples(test)) == 2000
    assert count_leaked(test, batch) == 0


@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_copies_count_once_and_a_leak_is_found(kind):
    rng = np.random.default_rng(0)
    test, train = KINDS[kind](rng, 2000), KINDS[kind](rng, 3000)
    assert 28 <= len(independent_samples(test[rng.integers(30, size=600)], train)) <= 30
    assert len(independent_samples(np.concatenate([test, test]))) <= 2000
    assert count_leaked(test, test[:500]) >= 500
