"""The tables of docs/defences.md."""

from functools import partial

from art_cl.reports.tables import percent, points
from art_cl.runs.estimates import estimate
from experiments.tables.stored import Makers, finals, markdown, mean_points, one_run, runs

_HEADER = ["defence", "task 1, clean", "task 1, poisoned", "damage left", "gain under attack", "cost on clean data"]


def table(dataset: str) -> str:
    plain, rows = one_run("defences", dataset=dataset, learner="si", defence=[]), []
    for run in sorted(runs("defences", dataset=dataset), key=lambda run: bool(run["spec"]["defence"])):
        spec = run["spec"]
        arms = ("defended-clean", "defended") if spec["defence"] else ("clean", "poisoned")
        clean, poisoned = (finals(run, arm) for arm in arms)
        changes = [
            (clean - poisoned)[:, 0],
            (poisoned - finals(plain, "poisoned"))[:, 0],
            (finals(plain, "clean") - clean).mean(axis=1),
        ]
        sieve = run["summary"]["arms"][arms[1]].get("filter")
        name = spec["defence"][0].partition(":")[0] if spec["defence"] else f"learner {spec['learner']}"
        rows.append(
            [
                f"none (noise: {mean_points(finals(run, 'noise')[:, 0])})" if run is plain else name,
                *(mean_points(one[:, 0]) for one in (clean, poisoned)),
                *(points(estimate(change)) if change.any() else "–" for change in changes),
                *(
                    f"{percent(sieve[key])} ({percent(sieve['chance_' + key])})" if sieve else "–"
                    for key in ("precision", "recall")
                ),
            ]
        )
    return markdown([*_HEADER, "precision (chance)", "recall (chance)"], rows)


TABLES: Makers = {f"defences-{dataset}": partial(table, dataset) for dataset in ("digits", "rotated")}
