"""The tables of docs/measured/reproduction.md."""

from collections.abc import Iterator
from functools import partial

from art_cl.reports.tables import points
from experiments.tables.published import CONDITIONS, PUBLISHED
from experiments.tables.stored import Makers, drops, final, finals, loss, markdown, mean_points, one_run

LEARNERS = ("ewc", "online-ewc", "si")
CLEAN_TOLERANCE = 5


def cells(dataset: str) -> str:
    header = ["learner", "condition", "paper", "ours", "noise", "paper's drop", "our drop", "against noise"]
    rows = (row for learner in LEARNERS for row in _cells(dataset, learner))
    return markdown([*header, "last task: paper", "ours"], rows, labels=2)


def _cells(dataset: str, learner: str) -> Iterator[list[str]]:
    target, intervals, lasts = PUBLISHED[dataset, learner]
    for condition, mean, interval, last in zip(CONDITIONS, target, intervals, lasts, strict=True):
        attack = "label-flip" if condition == "label-flip" else "gradient-matching"
        run = one_run(dataset, learner=learner, attack=attack, ratio=0.1 if isinstance(condition, str) else condition)
        arm = "clean" if condition == "clean" else "poisoned"
        attacked = [final(run, "noise"), f"{target[0] - mean:.1f}", *drops(run)]
        yield [
            *(learner, condition if isinstance(condition, str) else f"{condition:.0%}"),
            *(f"{mean:.1f} ± {interval:.1f}", final(run, arm), *(attacked if arm == "poisoned" else ["–"] * 4)),
            *(f"{last:.1f}", mean_points(finals(run, arm)[:, -1])),
        ]


def aims() -> str:
    rows = []
    for (dataset, learner), (target, intervals, _) in PUBLISHED.items():
        run, at = one_run(dataset, learner=learner, ratio=0.2), CONDITIONS.index(0.2)
        gap = 100 * run["summary"]["arms"]["clean"]["final"][0]["mean"] - target[0]
        needed = target[0] - target[at] - intervals[at]
        verdicts = [
            "met" if met else "missed" for met in (abs(gap) <= CLEAN_TOLERANCE, 100 * loss(run)["mean"] >= needed)
        ]
        rows.append([dataset, learner, f"{gap:+.1f}", verdicts[0], f"{needed:.1f}", points(loss(run)), verdicts[1]])
    header = ["data set", "learner", "clean: ours − paper's", "within 5", "drop needed at 20%", "our drop", "reached"]
    return markdown(header, rows, labels=2)


TABLES: Makers = {
    "aims": aims,
    **{name: partial(cells, name) for name in ("fellowship", "rotated")},
}
