"""Which test samples no model with a training loss below U gets wrong."""

import numpy as np
import torch
from scipy import sparse

from art_cl.certificates.linear.matrices import Matrix, squared_lengths
from art_cl.certificates.linear.problem import Solution
from art_cl.certificates.linear.wrong_models import WrongModelSearch
from art_cl.progress import Tick, silent

_FIRST_BATCH = 32
_BATCH_VALUES = {"cpu": 2**22, "cuda": 2**27, "mps": 2**24}


def loss_floors(z: Matrix, cap: float, pulls: np.ndarray, unit_rows: Matrix) -> np.ndarray:
    """For each test sample v, a lower bound on the loss of every model that gets it wrong, in float64.

    For any s in [0, 1]ⁿ, with g = mean(s_i z_i), that loss is at least mean(s) − √cap · ‖g − max(0, g·v) v‖.
    Each line of `pulls` is an s, and each sample takes the best of them.
    """
    pulls = np.clip(np.nan_to_num(pulls.astype(np.float64)), 0, 1)
    slopes = z.T @ pulls.T / z.shape[0]
    squares = (1 + 1e-12) * (slopes**2).sum(axis=0)  # rounding must err on the safe side
    across = np.sqrt(np.maximum(0.0, squares - np.maximum(0.0, unit_rows @ slopes) ** 2))
    return (pulls.mean(axis=1) - np.sqrt(cap) * across).max(axis=1)


def bounds_cleared(
    z: Matrix,
    cap: float,
    start: Solution,
    test_z: Matrix,
    bounds: np.ndarray,
    ceilings: np.ndarray,
    device: torch.device,
    tick: Tick = silent,
) -> np.ndarray:
    """For each signed test sample, how many of the rising `bounds` it is certified under, up to its ceiling."""
    rows = sparse.diags_array(squared_lengths(test_z) ** -0.5) @ test_z
    search = WrongModelSearch(z, cap, start, device)
    cleared = np.zeros(len(ceilings), dtype=np.int64)
    waiting = np.flatnonzero((ceilings > 0) & (test_z @ start.theta > 0))
    size, most = _FIRST_BATCH, max(_FIRST_BATCH, _BATCH_VALUES[device.type] // max(z.shape))
    while len(waiting):
        pulls, promise = search.run(rows[waiting[:size]], bounds, ceilings[waiting[:size]])
        if promise.any():
            # Multipliers found for one row are valid for all, and often settle similar ones unsearched.
            floors = loss_floors(z, cap, pulls[promise > 0], rows[waiting])
            cleared[waiting] = np.maximum(cleared[waiting], np.searchsorted(bounds, floors))
        waiting, size = waiting[size:], min(2 * size, most)
        waiting = waiting[cleared[waiting] < ceilings[waiting]]
        tick(1 - len(waiting) / len(ceilings))
    return np.minimum(cleared, ceilings)
