"""A norm cap for data that bring none."""

from typing import Any

import numpy as np

from art_cl.certificates.linear.fast import solve_fast
from art_cl.certificates.linear.matrices import Matrix, head_signs, hinge, signed, squared_lengths
from art_cl.certificates.linear.model import class_scores
from art_cl.certificates.linear.problem import Problem
from art_cl.data.sampling import stratified_split

_MULTIPLES = 4.0 ** np.arange(7)
_MAX_ROWS = 4000
_ERROR_GIVEN_UP = 0.01
_LOSS_GIVEN_UP = 0.05


def choose_cap(x: Matrix, y: np.ndarray, nb_classes: int, sources: Any, seed: int = 0) -> float:
    """The smallest cap of a grid whose error and loss on a held-out third are near the best. Smaller certifies more.

    `sources` holds the samples before any map, which tell copies apart from samples that the map made alike.
    """
    drawn = np.random.default_rng(seed).permutation(len(y))[:_MAX_ROWS]
    held, kept = (drawn[part] for part in stratified_split(sources[drawn], y[drawn], 1 / 3, seed))
    caps = _MULTIPLES / (1 + squared_lengths(x).mean())  # the first lets a typical sample just reach margin 1
    weights, signs = np.full(len(kept), 1 / len(kept)), head_signs(nb_classes)
    heads = [signed(x[kept], head[y[kept]]) for head in signs]
    regrets = []
    for cap in caps:
        trained = np.array([solve_fast(Problem(z, weights, cap), gap=0.01).theta for z in heads])
        error = np.mean(class_scores(trained, x[held]).argmax(axis=1) != y[held])
        loss = hinge(signs.T[y[held]] * (x[held] @ trained[:, :-1].T + trained[:, -1])).mean()
        regrets.append([error / _ERROR_GIVEN_UP, loss / _LOSS_GIVEN_UP])
    worst = (regrets - np.min(regrets, axis=0)).max(axis=1)
    return float(f"{caps[np.argmin(np.maximum(worst, 1))]:.2g}")
