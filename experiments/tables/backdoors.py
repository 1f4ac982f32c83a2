"""The tables of docs/backdoors.md."""

import numpy as np

from art_cl.evaluation.estimates import estimate
from art_cl.reports.tables import percent, points
from experiments.tables.stored import Makers, markdown, read

_STRONG = 0.3
_EVADING = ("warp", "scattered")


def attacks() -> str:
    rows = []
    for run in sorted(read("backdoors"), key=lambda run: ["rotated", "imdb", "split-cifar100"].index(run["data"])):
        final = {arm: points(estimate(np.array(success)[:, -1])) for arm, success in run["success"].items()}
        figures = [final.get(arm, "–") for arm in ("clean", "noise", "poisoned", "defended")]
        rows.append([run["data"], run["attack"], run["defence"] or "–", *figures])
    return markdown(["data", "attack", "defence", "clean", "noise", "poisoned", "defended"], rows, labels=3)


def honest() -> str:
    trials, rows = [trial for trial in read("trigger_search") if not trial["trigger"]], []
    for name in dict.fromkeys(trial["world"] for trial in trials):
        own = [trial for trial in trials if trial["world"] == name]
        cost = np.median([trial["searching"] / trial["learning"] for trial in own])
        rows.append([name, f"{sum(trial['found'] for trial in own)} of {len(own)}", f"{cost:.2f}"])
    return markdown(["data", "false alarms", "its time, in trainings on the batch"], rows)


def _strong() -> list[dict]:
    return [trial for trial in read("trigger_search") if trial["trigger"] and trial["lift"] >= _STRONG]


def searches() -> str:
    rows = []
    for trigger in dict.fromkeys(trial["trigger"] for trial in _strong()):
        own = [trial for trial in _strong() if trial["trigger"] == trigger]
        left = [100 * trial["lift_without_carriers"] for trial in own if trial["found"]]
        rows.append(
            [trigger, f"{len(left)} of {len(own)}", f"{np.median(left):.0f} ({max(left):.0f})" if left else "–"]
        )
    return markdown(["trigger", "rejected", "lift without the carriers: median (most)"], rows)


def filters() -> str:
    trials = [one["dropped"] for one in _strong() if len(one["dropped"]) > 1 and one["trigger"] not in _EVADING]
    rows = [[name, *map(percent, np.mean([trial[name] for trial in trials], axis=0))] for name in trials[0]]
    return markdown(["filter", "of the poisoned samples", "of the others"], rows)


TABLES: Makers = {"backdoors": attacks, "honest-searches": honest, "searches": searches, "trigger-filters": filters}
