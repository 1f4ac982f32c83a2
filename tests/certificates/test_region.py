import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from art_cl.certificates import Region
from art_cl.certificates.linear.matrices import head_signs
from art_cl.errors import InputError
from helpers import blobs


def inside(region, c, offset):
    return [cp.norm(offset) <= region.radii[c], cp.abs(offset @ region.axes[c]) <= region.slabs[c]]


@given(seed=st.integers(0, 999), nb_classes=st.integers(2, 3), direction=st.sampled_from(["any", "axis", "zero"]))
def test_closed_forms_against_cvxpy(seed, nb_classes, direction):
    region, rng = Region.fit(*blobs(30, nb_classes, seed=seed)), np.random.default_rng(seed)
    w, b = {"any": rng.normal(size=3), "axis": region.axes[0], "zero": np.zeros(3)}[direction], rng.normal()
    signs, offset, far = head_signs(nb_classes)[0], cp.Variable(3), rng.normal(size=(nb_classes, 3))
    worst = [0]
    for c, sign in enumerate(signs):
        worst.append(
            cp.Problem(
                cp.Maximize(1 - sign * ((region.centres[c] + offset) @ w + b)), inside(region, c, offset)
            ).solve()
        )
        cp.Problem(cp.Minimize(cp.sum_squares(offset - far[c])), inside(region, c, offset)).solve()
        np.testing.assert_allclose(region.nearest_offsets(far)[c], offset.value, atol=1e-3)
    assert region.worst_hinge(np.append(w, b), signs) == pytest.approx(max(worst), abs=1e-5)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.csc_matrix])
def test_membership_is_the_written_rule(form):
    x, y = blobs(300, 3)
    expected = np.empty(300, dtype=bool)
    for c in range(3):
        offsets, axis = x[y == c] - x[y == c].mean(0), x[y != c].mean(0) - x[y == c].mean(0)
        sphere, slab = np.linalg.norm(offsets, axis=1), np.abs(offsets @ axis)
        expected[y == c] = (sphere <= np.percentile(sphere, 70)) & (slab <= np.percentile(slab, 70))
    assert np.array_equal(Region.fit(form(x), y).contains(form(x), y), expected)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((4, 2)), [0, 0, 0, 0], "one class"),
        (np.ones((4, 2)), [0, 0, 0, 1], "Class 1 has 1 samples"),
        (np.ones((4, 2)), [-1, -1, 1, 1], "class indices"),
        (np.full((4, 2), np.nan), [0, 0, 1, 1], "NaN"),
    ],
)
def test_bad_samples(x, y, message):
    with pytest.raises(InputError, match=message):
        Region.fit(x, y)
