"""A sequence that needs no download."""

from functools import partial

import numpy as np

from art_cl.data.benchmark import SMALL, Benchmark
from art_cl.data.tasks import DIGITS, Dataset

ANGLES = (0, 20, 40)


def build() -> Dataset:
    from scipy import ndimage

    from art_cl.data.sources import DIGITS_SCALE, small_digits

    def turn(angle: int, x: np.ndarray) -> np.ndarray:
        return ndimage.rotate(x, angle, axes=(2, 3), reshape=False, order=1, mode="grid-constant").clip(0, 1)

    upright = small_digits()
    return Dataset(tuple(upright.with_x(partial(turn, angle)) for angle in ANGLES), DIGITS, DIGITS_SCALE)


BENCHMARK = Benchmark("scikit-learn's 8×8 digits at 0, 20 and 40 degrees", (), build, SMALL)
