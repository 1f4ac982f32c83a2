"""What the benchmarks share: the Fellowship model, samples for it, and a fair clock."""

import os
import subprocess
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier

from art_cl.models import mlp, resnet18

SHAPE, CLASSES, WIDTH = (1, 28, 28), 10, 1000
COLOUR_SHAPE = (3, 32, 32)


class Comparison(NamedTuple):
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    note: str = ""


def fellowship_classifier(kind: type = PyTorchClassifier, **options: Any) -> Any:
    torch.manual_seed(0)
    return _classifier(kind, mlp(SHAPE, CLASSES, WIDTH), SHAPE, **options)


def resnet_classifier(kind: type = PyTorchClassifier, **options: Any) -> Any:
    torch.manual_seed(0)
    return _classifier(kind, resnet18(COLOUR_SHAPE, CLASSES), COLOUR_SHAPE, **options)


def _classifier(kind: type, model: torch.nn.Module, shape: tuple[int, ...], **options: Any) -> Any:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    return kind(model, torch.nn.CrossEntropyLoss(), shape, CLASSES, optimizer, clip_values=(0, 1), **options)


def random_indices(count: int, seed: int = 0, shape: tuple[int, ...] = SHAPE) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    return rng.random((count, *shape), dtype=np.float32), rng.integers(CLASSES, size=count)


def seconds_of(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started


class Finished(NamedTuple):
    seconds: float
    megabytes: float


# A child's `getrusage` would count this process's peak as well. Linux only.
_MEASURED = """
import re, sys
from art_cl.cli.main import main
status = main(sys.argv[1:])
print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
sys.exit(status)
"""


def command(*arguments: object, statuses: tuple[int, ...] = (0, 3)) -> Finished:
    """`art-cl` in a fresh process, with as many threads as this one, and its peak memory."""
    threads, started = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}, perf_counter()
    done = subprocess.run([sys.executable, "-c", _MEASURED, *map(str, arguments)], capture_output=True, env=threads)
    if done.returncode not in statuses:
        raise RuntimeError(done.stderr.decode())
    return Finished(perf_counter() - started, int(done.stdout.split()[-1]) / 1024)


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median time of each, taken in turns so that the machine's moods hit all alike, after one warm-up."""
    return np.median([list(map(seconds_of, works)) for _ in range(rounds + 1)][1:], axis=0).tolist()
