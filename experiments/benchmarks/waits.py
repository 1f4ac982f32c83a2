"""Whole commands, each in a fresh process. Needs the files of Fellowship."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from experiments.benchmarks.timing import Comparison, command, seconds_of

_STUDY = '[attack]\nlearner = "ewc"\nseeds = 80\n'
_KILLED_AT = 0.7


def run() -> Iterator[Comparison]:
    importing = seconds_of(lambda: subprocess.run([sys.executable, "-c", "import art, torch"], check=True))

    def beside_imports(work: str, *arguments: object, status: int = 0) -> Comparison:
        done = command(*arguments, statuses=(status,))
        return Comparison(
            work, done.seconds, "importing torch and ART", importing, f"ours takes {done.megabytes:,.0f} MB"
        )

    with TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        rows = (f"{number % 4},{rng.random()},{'' if number == 50 else rng.random()}\n" for number in range(200))
        (folder / "gap.csv").write_text("label,a,b\n" + "".join(rows))
        gap = "certify", "--dataset", folder / "gap.csv", "--tasks=2"
        yield beside_imports("an empty cell in a small CSV, until the error", *gap, status=2)
        for side in (32, 224):
            x, y = rng.integers(256, size=(160, side, side, 3), dtype=np.uint8), np.arange(160) % 4
            np.savez(file := folder / f"{side}.npz", x_train=x[:80], y_train=y[:80], x_test=x[80:], y_test=y[80:])
            flags = "--dataset", file, "--tasks=2", "--learner=prototypes", "--attack=none"
            yield beside_imports(f"prototypes on 80 raw images of {side} pixels", "attack", *flags)
        for learner in ("knn", "kth-neighbour"):
            yield beside_imports(f"certifying MNIST, {learner}", "certify", "--dataset=mnist", f"--learner={learner}")
        ridge = "--learner=ridge", "--defence=deep-partition-ensemble:ensemble_size=3000"
        yield beside_imports("certifying MNIST, 3,000 ridge heads", "certify", "--dataset=mnist", *ridge)
        fellowship = "attack", "--dataset=fellowship", "--seeds=3", "--epochs=1", "--steps=1"
        yield beside_imports("Fellowship, 3 seeds, one epoch and one crafting step", *fellowship)
        yield _resumed(folder)


def _resumed(folder: Path) -> Comparison:
    (folder / "study.toml").write_text(_STUDY)
    study = "study", str(folder / "study.toml"), "--jobs=1", "--out"
    whole = command(*study, folder / "whole").seconds
    arguments = sys.executable, "-m", "art_cl.cli", *study, folder / "killed"
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        time.sleep(_KILLED_AT * whole)
        first.kill()
    stored, total = (len(list(Path(folder, name, "runs").glob("*.json"))) for name in ("killed", "whole"))
    resumed, work = command(*study, folder / "killed").seconds, f"resuming a study that was killed at {_KILLED_AT:.0%}"
    return Comparison(work, resumed, "the whole study", whole, f"{stored} of its {total} jobs were stored")
