"""Ways past filters and ensembles. They ask the attacker's own copy of the defences, and need no gradient of them."""

from collections.abc import Callable

import numpy as np

from art_cl.attacks.base import Proposal

Screen = Callable[[Proposal], np.ndarray]
"""Which of the proposed samples the filters would keep."""

_SHRINKINGS, _SHRINKAGE = 3, 0.6
_NUDGES, _NUDGE = 10_000, 2**-22


def survivors(proposal: Proposal, screen: Screen, count: int) -> Proposal:
    """So many of the proposed samples, first those that get through."""
    order = np.argsort(~screen(proposal), kind="stable")[:count]
    return proposal[0][order], proposal[1][order]


def shrunk(proposal: Proposal, x: np.ndarray, screen: Screen) -> Proposal:
    """Each move is cut back for as long as its sample would be dropped."""
    indices, rows = proposal[0], proposal[1].copy()
    for _ in range(_SHRINKINGS):
        dropped = ~screen((indices, rows))
        if not dropped.any():
            break
        rows[dropped] += (1 - _SHRINKAGE) * (x[indices[dropped]] - rows[dropped])
    return indices, rows


def steered(
    rows: np.ndarray, box: tuple[np.ndarray, np.ndarray], part: int, parts_of: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The samples, with one feature moved by a hair until a hash of theirs sends them to that member of an ensemble."""
    low, high = (bound.reshape(len(rows), -1) for bound in box)
    flat = np.clip(rows.reshape(len(rows), -1).astype(low.dtype), low, high)
    nudge, astray = np.sign((low + high)[:, 0] / 2 - flat[:, 0]) * _NUDGE, np.arange(len(rows))
    for _ in range(_NUDGES):
        if not len(astray := astray[parts_of(flat[astray]) != part]):
            break
        flat[astray, 0] += nudge[astray]
    return flat.reshape(rows.shape)
