"""The tables of docs/measured/seal.md."""

from typing import Any

import numpy as np

from art_cl.reports.tables import points
from art_cl.runs.results import Result
from experiments.tables.stored import Makers, final, markdown, mean_points, one_run, runs

DATA_SETS = ("digits", "fellowship", "rotated", "split-mnist")
_SHOWN_COVERS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)


def _name(dataset: str) -> str:
    return dataset + ", class" * (dataset == "split-mnist")


def _replay(dataset: str) -> Result:
    if dataset == "digits":
        return one_run("auto", learner="replay", attack="auto")
    return one_run("seal-replay", dataset=dataset)


def main_table() -> str:
    rows = []
    for dataset in DATA_SETS:
        run, replay = one_run("seal", dataset=dataset), _replay(dataset)
        arms, price = run["summary"]["arms"], run["summary"]["losses"]["cost_of_defence"]["last"]
        attacked = (final(replay, arm) if arm in replay["arms"] else "–" for arm in ("clean", "noise", "poisoned"))
        lines: dict[str, tuple[Any, ...]] = {
            "SI": (run, *(final(run, arm) for arm in ("clean", "noise", "poisoned")), "–", "–"),
            "replay": (replay, *attacked, "–", "–"),
            "SI, sealed": (
                *(run, final(run, "defended-clean"), "–", final(run, "defended")),
                *(points(arms["defended"]["certified_target"]), points(price)),
            ),
        }
        rows += [[_name(dataset), name, str(own["spec"]["seeds"]), *rest] for name, (own, *rest) in lines.items()]
    return markdown(["data set", "model", "seeds", "clean", "noise", "auto", "certified", "last task pays"], rows, 2)


def covers() -> str:
    def cell(entry: dict) -> str:
        return f"{mean_points(entry['certified_accuracy'][0])} ({mean_points(np.max(entry['price'][1:]))})"

    rows = (
        [_name(run["spec"]["dataset"]), *(cell(entry) for entry in run["covers"] if entry["cover"] in _SHOWN_COVERS)]
        for run in runs("covers")
    )
    return markdown(["cover", *map(str, _SHOWN_COVERS)], rows)


TABLES: Makers = {"seal": main_table, "covers": covers}
