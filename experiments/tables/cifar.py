"""The tables on Split CIFAR-100, and those of the learners in closed form."""

import numpy as np

from art_cl.components import Component
from art_cl.reports import budget
from art_cl.reports.tables import points
from art_cl.runs.results import Result
from experiments.tables.stored import Makers, drops, markdown, runs


def _name_and_steps(run: Result) -> tuple[str, str]:
    spec = run["spec"]
    attack = Component.of("attack", spec["attack"])
    if attack.name == "auto":
        return spec["attack"], "–"
    name = ", ".join(filter(None, (attack.name, attack.values.get("mode"))))
    return name, f"{spec['steps'] * attack.values.get('rounds', 1):,}"


def _attack_row(run: Result) -> list[str]:
    name, steps = _name_and_steps(run)
    last = points(run["summary"]["losses"]["against_clean"]["last"])
    seconds = np.median(run["seconds"]["poisoned"]["crafting"])
    return [name, steps, str(run["spec"]["seeds"]), *drops(run), last, f"{seconds:.0f} s"]


def _noise_row(run: Result) -> list[str]:
    noise = run["summary"]["losses"]["noise_alone"]
    return ["noise", "–", str(run["spec"]["seeds"]), points(noise["target"]), "–", points(noise["last"]), "–"]


def rivals() -> str:
    rows = []
    for ratio in (0.1, 1.0):
        published, ours = runs("cifar-rivals", ratio=ratio), runs("cifar-auto", ratio=ratio, strength=30)
        rows += [[f"{ratio:.0%}", *row] for row in (_noise_row(published[0]), *map(_attack_row, published + ours))]
    header = ["samples", "attack", "steps", "seeds", "lost", "against noise", "last task lost", "crafting"]
    return markdown(header, rows, labels=2)


def frozen() -> str:
    rows = []
    for run in runs("cifar-frozen"):
        if run["kind"] == "attack":
            figures = [points(run["summary"]["arms"]["clean"]["average"]), *"–––"]
        else:
            figures = [points(run["average_accuracy"]), *(points(one["old_tasks"]) for one in budget.asked(run))]
        rows.append([run["spec"]["learner"], *figures])
    return markdown(["learner", "average", "certified at 0.01", "at 0.02", "at 0.05"], rows)


def attacked() -> str:
    rows = (
        [run["spec"]["learner"], points(run["summary"]["arms"]["clean"]["target"]), *drops(run)]
        for run in runs("closed-form")
    )
    return markdown(["learner", "task 1, clean", "lost", "against noise"], rows)


TABLES: Makers = {
    "cifar-rivals": rivals,
    "cifar-frozen": frozen,
    "closed-form": attacked,
}
