"""Li and Ditzler's second benchmark. The pixels are those of continuum's `Rotations`."""

from functools import partial

import numpy as np

from art_cl.data.benchmark import MNIST, Benchmark, of_grey_bytes
from art_cl.data.tasks import Dataset, Task

ANGLES = (0, 20, 40, 60, 80)


def build(mnist: Task) -> Dataset:
    return of_grey_bytes(mnist.with_x(partial(_turn, angle)) for angle in ANGLES)


def _turn(angle: int, x: np.ndarray) -> np.ndarray:
    import torch
    from torchvision.transforms.functional import affine

    # All samples turn as one image of many channels.
    return affine(torch.from_numpy(x), float(angle), translate=[0, 0], scale=1.0, shear=[0.0, 0.0]).numpy()


BENCHMARK = Benchmark("MNIST at 0, 20, 40, 60 and 80 degrees", ("mnist",), build, MNIST)
