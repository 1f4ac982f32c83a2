"""Reading the committed results."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.reports.tables import Table, points
from art_cl.runs.results import Result, read_result

RESULTS = Path(__file__).parents[1] / "results"

Makers = dict[str, Callable[[], str]]


@cache
def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_bytes())


@cache
def _study(name: str) -> Result:
    return read_result(RESULTS / f"{name}.json")


def runs(study: str, **settings: object) -> list[Result]:
    return [run for run in _study(study).runs if settings.items() <= run["spec"].items()]


def one_run(study: str, **settings: object) -> Result:
    (run,) = runs(study, **settings)
    return run


def finals(run: Result, arm: str) -> np.ndarray:
    """Accuracy after the last task, by seed and task."""
    return np.array(run["arms"][arm]["accuracy"])[:, -1]


def final(run: Result, arm: str) -> str:
    return points(run["summary"]["arms"][arm]["final"][0])


def mean_points(by_seed: np.ndarray) -> str:
    """The mean alone, without its interval."""
    return points({"mean": float(np.mean(by_seed)), "ci95": None})


def loss(run: Result, comparison: str = "against_clean") -> dict[str, Any]:
    return run["summary"]["losses"][comparison]["target"]


def drops(run: Result) -> list[str]:
    """What the target task lost against each control."""
    return [points(loss(run, comparison)) for comparison in ("against_clean", "against_noise")]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    return Table("", "", header, list(rows), labels).markdown()
