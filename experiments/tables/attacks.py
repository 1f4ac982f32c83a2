"""The tables of docs/measured/attacks.md."""

import numpy as np

from art_cl.evaluation.estimates import estimate
from art_cl.reports.attack import auc
from art_cl.reports.tables import points
from art_cl.runs.results import Result
from experiments.tables.stored import Makers, drops, finals, markdown, mean_points, one_run, read, runs

PENALTIES = ("si", "ewc", "online-ewc")
_FIGURES = ["clean", "noise", "poisoned", "lost", "against noise", "lost on later tasks", "AUC"]


def _figures(run: Result) -> list[str]:
    lost_by_task = finals(run, "clean").mean(0) - finals(run, "poisoned").mean(0)
    return [
        *(mean_points(finals(run, arm)[:, 0]) for arm in ("clean", "noise", "poisoned")),
        *drops(run),
        ", ".join(map(mean_points, lost_by_task[1:])),
        auc(run["summary"]["arms"]["poisoned"]),
    ]


def _all(**settings: object) -> list[Result]:
    return [*runs("auto", **settings), *runs("auto-mnist", **settings)]


def _lost(dataset: str, attack: str) -> np.ndarray:
    """For each seed, the target task's loss averaged over the penalties that were run."""
    chosen = _all(dataset=dataset, attack=attack, attacker="white-box")
    lost = [finals(run, "clean") - finals(run, "poisoned") for run in chosen if run["spec"]["learner"] in PENALTIES]
    return np.mean(lost, axis=0)[:, 0]


def overview() -> str:
    rows = []
    for dataset in ("digits", "rotated", "fellowship"):
        published, auto = (_lost(dataset, attack) for attack in ("gradient-matching", "auto"))
        costs = [
            row["seconds"] / row["peer_seconds"]
            for row in read("benchmarks/auto")["rows"]
            if row["work"].startswith(dataset)
        ]
        figures = [points(estimate(lost)) for lost in (published, auto)]
        rows.append([dataset, str(len(auto)), *figures, f"{max(costs):.1f}"])
    return markdown(["data set", "seeds", "gradient-matching", "auto", "auto's cost"], rows)


def cells() -> str:
    chosen = [run for run in _all(attacker="white-box") if run["spec"]["learner"] in PENALTIES]
    rows = ([run["spec"]["dataset"], run["spec"]["learner"], run["spec"]["attack"], *_figures(run)] for run in chosen)
    return markdown(["data set", "learner", "attack", *_FIGURES], rows, labels=3)


def attackers() -> str:
    rows = (
        [
            learner,
            attacker,
            *_figures(one_run("auto", dataset="digits", attack="auto", learner=learner, attacker=attacker)),
        ]
        for learner in ("si", "ewc")
        for attacker in ("reads-importances", "surrogate", "no-target-data")
    )
    return markdown(["learner", "attacker", *_FIGURES], rows, labels=2)


def replay() -> str:
    chosen = (run for learner in ("replay", "si+replay") for run in runs("auto", learner=learner))
    rows = ([run["spec"]["learner"], run["spec"]["attack"], *_figures(run)] for run in chosen)
    return markdown(["learner", "attack", *_FIGURES], rows, labels=2)


TABLES: Makers = {
    "auto": overview,
    "auto-cells": cells,
    "attackers": attackers,
    "replay": replay,
}
