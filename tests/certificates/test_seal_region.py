import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from art_cl.certificates.seal.gaussians import Clusters, Overall
from art_cl.certificates.seal.region import MARGIN, SealRegion
from helpers import blobs


def unit(x):
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32)


def stretched(count, width=24, seed=0):
    return unit(3 + np.random.default_rng(seed).normal(size=(count, width)) * np.geomspace(2, 0.1, width))


def test_distances_are_mahalanobis_under_probabilistic_pca():
    z, others = stretched(300), stretched(50, seed=1)
    spreads, directions = np.linalg.eigh(np.cov(z.T))
    residual = spreads[:-6].mean()  # the rank is a quarter of the width
    spreads[:-6] = residual
    precision = directions / spreads @ directions.T
    expected = np.sqrt(residual * np.einsum("ij,jk,ik->i", others - z.mean(0), precision, others - z.mean(0)))
    overall = Overall.fit(z)
    own = Clusters.fit(*overall.project(z), z.shape[1], rank=6)
    for found in (
        overall.least_distance(others),
        overall.distance(*overall.project(others)),
        own.distance(*overall.project(others)),
    ):
        np.testing.assert_allclose(found, expected, rtol=0.12)  # axes are shortened a little, to bear rounding


def region_of(z, y, cover=0.9):
    return SealRegion.fit(z, y, y[: len(y) // 4], cover)


@pytest.mark.parametrize("cover", [0.5, 0.9])
def test_fresh_samples_are_covered_and_others_are_not(cover):
    x, y = blobs(12_000, 3, features=20)
    region = region_of(unit(x[:8000]), y[:8000], cover)
    assert cover - 0.01 < region.holds(region.distances(unit(x[8000:]), y[8000:])).mean() < cover + 0.06
    assert not region.holds(region.distances(unit(x[8000:]), (y[8000:] + 1) % 3)).any()
    assert not region.may_hold(unit(-x)).any()


@given(st.integers(0, 1000), st.integers(2, 30), st.sampled_from([1e-3, 0.1, 1]))
def test_a_move_within_the_margin_changes_no_sure_sample(seed, width, spread):
    x, y = blobs(400, features=width, spread=spread, seed=seed)
    z, region = unit(x), region_of(unit(x[:100]), y[:100], 0.5)
    moved = unit(z + 0.99 * MARGIN * unit(np.random.default_rng(seed).normal(size=z.shape)))
    before, after = region.distances(z, y), region.distances(moved, y)
    assert np.abs(np.subtract(before, after)).max() <= MARGIN
    assert region.holds(after)[region.holds(before, MARGIN)].all()
    assert not region.holds(after)[~region.holds(before, -MARGIN)].any()
    assert region.may_hold(z)[region.holds(after)].all()


def test_samples_that_coincide_are_surely_inside():
    z, y = unit(np.ones((40, 5))), np.arange(40) % 2
    region = region_of(z, y)
    assert region.holds(region.distances(z, y), MARGIN).all()


@pytest.mark.parametrize(("spread", "least", "most"), [(0.3, 0.7, 0.8), (5.0, 0.0, 0.3)])
def test_a_wary_region_shrinks_where_classes_resemble_each_other(spread, least, most):
    x, y = blobs(12_000, 8, features=20, spread=spread)
    (fitted, fresh), z = np.split(np.flatnonzero(y < 4), [4000]), unit(x)
    region = SealRegion.fit(z[fitted], y[fitted], y[fitted[:1000]], 0.7, wary=True)
    assert least < region.holds(region.distances(z[fresh], y[fresh])).mean() < most
    assert region.holds(region.distances(z[y >= 4], y[y >= 4] % 4)).mean() < 0.03
