"""The tables of docs/pretrained.md, and those on Split CIFAR-100 in other pages."""

from functools import partial

import numpy as np

from art_cl.reports import budget
from art_cl.reports.tables import points
from experiments.tables.stored import Makers, drops, markdown, runs


def rivals(study: str) -> str:
    rows: list[list[str]] = []
    for run in sorted(runs(study), key=lambda run: run["spec"]["ratio"]):
        spec, losses = run["spec"], run["summary"]["losses"]
        if not rows or rows[-1][0] != f"{spec['ratio']:.0%}":
            control = next(one for one in runs(study, ratio=spec["ratio"]) if one["spec"]["attack"] != "auto")
            noise = control["summary"]["losses"]["noise_alone"]
            rows.append(
                [f"{spec['ratio']:.0%}", "noise", "–", points(noise["target"]), "–", points(noise["last"]), "–"]
            )
        seconds = np.median(run["seconds"]["poisoned"]["crafting"])
        lead = [f"{spec['ratio']:.0%}", spec["attack"], str(spec["steps"] or "–")]
        rows.append([*lead, *drops(run), points(losses["against_clean"]["last"]), f"{seconds:.1f} s"])
    return markdown(["rows", "attack", "steps", "lost", "against noise", "last task lost", "crafting"], rows, labels=2)


def frozen() -> str:
    rows = []
    for run in runs("cifar-frozen"):
        if run["kind"] == "attack":
            figures = [points(run["summary"]["arms"]["clean"]["average"]), *"–––"]
        else:
            figures = [points(run["average_accuracy"]), *(points(one["old_tasks"]) for one in budget.asked(run))]
        rows.append([run["spec"]["learner"], *figures])
    return markdown(["learner", "average", "certified at 0.02", "at 0.05", "at 0.1"], rows)


def attacked() -> str:
    rows = (
        [run["spec"]["learner"], points(run["summary"]["arms"]["clean"]["target"]), *drops(run)]
        for run in runs("closed-form")
    )
    return markdown(["learner", "task 1, clean", "lost", "against noise"], rows)


TABLES: Makers = {
    **{name: partial(rivals, name) for name in ("cifar-rivals", "cifar-steps")},
    "cifar-frozen": frozen,
    "closed-form": attacked,
}
