"""The tables of docs/measured/backdoors.md."""

import numpy as np

from art_cl.evaluation.estimates import estimate
from art_cl.reports.tables import percent, points
from art_cl.runs.results import read_result
from experiments.tables.stored import RESULTS, Makers, markdown, mean_points, read, runs

_STRONG = 0.3
_EVADING = ("warp", "scattered")


def attacks() -> str:
    rows, phrases = [], read_result(RESULTS / "phrases.json")
    for run in (*runs("backdoors"), *runs("backdoors-cifar"), phrases):
        spec, arms = run["spec"], run["summary"]["arms"]
        names = [
            "imdb" if run is phrases else spec["dataset"],
            spec["learner"],
            spec["attack"],
            *(spec["defence"] or "–"),
        ]
        figures = (
            points(arms[arm]["success"]) if arm in arms else "–" for arm in ("clean", "noise", "poisoned", "defended")
        )
        rows.append([*(name if "trigger=" in name else name.partition(":")[0] for name in names), *figures])
    return markdown(["data", "learner", "attack", "defence", "clean", "noise", "poisoned", "defended"], rows, labels=4)


def fading() -> str:
    rows = [
        [run["spec"]["attack"].replace(":max_iter=20", ""), arm, *map(mean_points, np.array(own["success"]).T[1:])]
        for run in runs("backdoors-cifar")
        for arm, own in run["arms"].items()
    ]
    return markdown(["attack", "success after task", *map(str, range(2, len(rows[0])))], rows, labels=2)


def honest() -> str:
    trials, rows = [trial for trial in read("trigger_search") if not trial["trigger"]], []
    for name in dict.fromkeys(trial["world"] for trial in trials):
        own = [trial for trial in trials if trial["world"] == name]
        costs = [trial["searching"] / trial["learning"] for trial in own if "searching" in trial]
        alarms = f"{sum(trial['found'] for trial in own)} of {len(own)}"
        rows.append([name, alarms, f"{np.median(costs):.2f}" if costs else "–"])
    return markdown(["data", "false alarms", "its time, in trainings on the batch"], rows)


def _strong() -> list[dict]:
    return [trial for trial in read("trigger_search") if trial["trigger"] and trial["lift"] >= _STRONG]


def searches() -> str:
    rows = []
    for trigger in dict.fromkeys(trial["trigger"] for trial in _strong()):
        own = [trial for trial in _strong() if trial["trigger"] == trigger]
        found = [trial for trial in own if trial["found"]]
        left, honest = (100 * np.array([one[f"lift_without_{key}"] for one in found]) for key in ("carriers", "poison"))
        spreads = (f"{np.median(lift):.0f} ({lift.max():.0f})" if found else "–" for lift in (left, left - honest))
        rows.append([trigger, f"{len(found)} of {len(own)}", *spreads])
    return markdown(["trigger", "rejected", "lift without the carriers", "beyond that of the honest samples"], rows)


def filters() -> str:
    trials = [one["dropped"] for one in _strong() if len(one["dropped"]) > 1 and one["trigger"] not in _EVADING]
    rows = [[name, *map(percent, np.mean([trial[name] for trial in trials], axis=0))] for name in trials[0]]
    return markdown(["filter", "of the poisoned samples", "of the others"], rows)


def nearest_seal() -> str:
    trials = read("nearest_seal")
    rows = (
        [
            name,
            *(
                points(estimate([one[way] for one in trials if one["trigger"] == name]))
                for way in ("as it is", "nearest")
            ),
        ]
        for name in dict.fromkeys(trial["trigger"] for trial in trials)
    )
    return markdown(["trigger", "behind the seal", "by the nearest seal"], rows)


TABLES: Makers = {
    "nearest-seal": nearest_seal,
    "backdoors": attacks,
    "fading": fading,
    "honest-searches": honest,
    "searches": searches,
    "trigger-filters": filters,
}
