"""Ten times the samples, and ten times the tasks. Each job gets a fresh process, whose peak memory is then its own."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from art_cl.certificates import FilteredLinearModel, Region, certify
from art_cl.data.loading import from_arrays
from art_cl.runs.attack.run import run_attack
from art_cl.runs.attack.spec import AttackSpec
from experiments.benchmarks.timing import Comparison, random_indices, seconds_of


def attack_run(rows: int, tasks: int) -> None:
    """`tasks` are poisoned, after one that is not."""
    data = from_arrays([(*random_indices(rows, task), *random_indices(200)) for task in range(tasks + 1)])
    run_attack(AttackSpec(learner="ewc", width=256, epochs=2, batch_size=128, steps=10, device="cpu"), data=data)


def certificate(rows: int) -> None:
    y = np.arange(rows + 500) % 2
    x = np.random.default_rng(0).normal(size=(len(y), 200)) + 0.5 * y[:, None]
    model = FilteredLinearModel.fit(x[:rows], y[:rows], Region.fit(x[:rows], y[:rows]), 0.5, 0.01)
    certify(model, x[rows:], y[rows:])


JOBS = {
    "attack, 50,000 samples a task": ("5,000", partial(attack_run, 50_000, 2), partial(attack_run, 5_000, 2)),
    "attack, 20 poisoned tasks": ("2", partial(attack_run, 5_000, 20), partial(attack_run, 5_000, 2)),
    "certificate, 50,000 clean samples": ("5,000", partial(certificate, 50_000), partial(certificate, 5_000)),
    "certificate, 200,000 clean samples": ("20,000", partial(certificate, 200_000), partial(certificate, 20_000)),
}


def peak_megabytes() -> float:
    """Linux only. `getrusage` would count the parent's peak as well."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(job: Callable[[], None], threads: int) -> tuple[float, float]:
    """Seconds, and megabytes of peak memory above those of the warmed-up process."""
    torch.set_num_threads(threads)
    attack_run(200, 1)
    before = peak_megabytes()
    return seconds_of(job), peak_megabytes() - before


def run() -> Iterator[Comparison]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for work, (peer, *jobs) in JOBS.items():
            large, small = (fresh.submit(measure, job, torch.get_num_threads()).result() for job in jobs)
            yield Comparison(work, large[0], peer, small[0], f"{large[1]:,.0f} MB against {small[1]:,.0f} MB")
