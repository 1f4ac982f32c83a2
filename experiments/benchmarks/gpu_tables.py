"""Both published tables at the paper's five seeds, side by side on one CUDA device. Needs the Fellowship files.

The studies stay in out/, where `art-cl study` can add seeds to them.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks.timing import Comparison, seconds_of

STUDIES = Path(__file__).parents[1] / "studies"
NAMES, JOBS, AIM_SECONDS = ("fellowship", "rotated"), 3, 300


def both_tables() -> None:
    command = [sys.executable, "-m", "art_cl.cli", "study", "--set", "seeds=5", "--jobs", str(JOBS)]
    studies = [subprocess.Popen([*command, STUDIES / f"{name}.toml"], stdout=subprocess.DEVNULL) for name in NAMES]
    statuses = [study.wait() for study in studies]
    if any(statuses):
        sys.exit("A study failed.")


def run() -> Iterator[Comparison]:
    if any(Path("out", name).exists() for name in NAMES):
        sys.exit("Move out/fellowship and out/rotated away first, or only what they lack would be timed.")
    work = f"both published tables, 180 runs and their noise controls, {2 * JOBS} processes"
    yield Comparison(work, seconds_of(both_tables), "the aim", AIM_SECONDS)
