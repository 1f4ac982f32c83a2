import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from art_cl.evaluation.paired import RISK, Change, risk_at


@pytest.mark.parametrize("look", [1, 3, 24])
@pytest.mark.parametrize(("rows", "tolerance"), [(30, 0.2), (200, 0.02), (450, 0.02), (450, 0.05)])
def test_counting_every_outcome_a_loss_at_the_tolerance_passes_no_more_often_than_stated(rows, tolerance, look):
    risk, counts = risk_at(look), np.arange(rows + 1)
    most_lost = np.full(rows + 1, -1)  # that still passes, for each number of samples that differ
    for differing in counts:
        lost = most_lost[differing - 1] if differing else -1
        while lost < differing and Change(rows, lost + 1, differing - lost - 1).is_within(tolerance, risk):
            lost += 1
        most_lost[differing] = lost
    sizes = [
        binom.pmf(counts, rows, 2 * gain + tolerance)
        @ binom.cdf(most_lost, counts, (gain + tolerance) / (2 * gain + tolerance))
        for gain in np.linspace(0, 0.6, 60) ** 2
    ]
    assert risk / 4 < max(sizes) <= risk


def test_all_looks_together_take_the_whole_risk():
    assert RISK * 0.999 < sum(map(risk_at, range(1, 5000))) < RISK


def test_many_samples_give_the_normal_interval():
    half = 1.96 * np.sqrt((0.08 - 0.02**2) / 1e6)
    assert Change(10**6, 50_000, 30_000).interval(0.025) == pytest.approx((0.02 - half, 0.02 + half), abs=5e-6)


@given(st.integers(0, 300), st.integers(0, 300), st.integers(1, 2000), st.floats(0.001, 0.5))
def test_the_verdict_the_interval_and_the_samples_needed_agree(lost, gained, same, tolerance):
    change = Change(lost + gained + same, lost, gained)
    low, high = change.interval(0.025)
    assert -1 <= low < change.loss < high <= 1
    assert change.is_within(tolerance, 0.025) == (high <= tolerance)
    needed = change.rows_needed(tolerance, 0.025)
    if needed is None:
        assert change.loss > tolerance - 1e-4
    else:
        assert Change(needed, *(needed / change.rows * count for count in (lost, gained))).is_within(
            tolerance + 1e-5, 0.025
        )
        assert (needed <= change.rows) == change.is_within(tolerance, 0.025)
