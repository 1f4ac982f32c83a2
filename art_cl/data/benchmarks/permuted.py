"""MNIST under continuum's `Permutations`."""

from functools import partial

import numpy as np

from art_cl.data.benchmark import MNIST, Benchmark, of_grey_bytes
from art_cl.data.tasks import Dataset, Task

TASKS = 5


def build(mnist: Task) -> Dataset:
    import torch
    from continuum import Permutations
    from continuum.datasets import InMemoryDataset

    scenario = Permutations(InMemoryDataset(mnist.test.x, mnist.test.y), nb_tasks=TASKS, seed=0)
    orders = (shuffle(torch.arange(mnist.test.x[0].size)).numpy() for shuffle in scenario.inc_trsf)
    return of_grey_bytes(mnist.with_x(partial(_reorder, order)) for order in orders)


def _reorder(order: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)[:, order].reshape(x.shape)


BENCHMARK = Benchmark("MNIST, then four fixed permutations of its pixels", ("mnist",), build, MNIST)
