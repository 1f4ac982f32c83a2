"""The tables of docs/updates.md."""

from art_cl.reports.tables import points
from art_cl.runs.estimates import estimate
from experiments.tables.stored import Makers, markdown, read


def _accepted(trials: list[dict], key: str = "accepted") -> str:
    return f"{sum(trial[key] for trial in trials)} of {len(trials)}"


def verdicts() -> str:
    measured, rows = read("verdicts"), []
    for kind, trials in measured["kinds"].items():
        within = [trial for trial in trials if trial["loss"] <= measured["tolerance"]]
        beyond = [trial for trial in trials if trial["loss"] > measured["tolerance"]]
        losing = [trial for trial in trials if trial["loss"] > 0]
        rows.append([kind, _accepted(within), _accepted(beyond), _accepted(losing, "accepted_at_its_loss")])
    return markdown(["batch", "true loss within 2", "true loss beyond 2", "just beyond the tolerance"], rows)


def harmful() -> str:
    keys, rows = ("loss", "loss_without_random", "loss_without_harmful"), []
    for kind, trials in read("verdicts")["kinds"].items():
        losses = [[trial[key] / 100 for trial in trials if keys[-1] in trial] for key in keys]
        saved = [random - harmful for random, harmful in zip(*losses[1:], strict=True)]
        rows.append([kind, *(points(estimate(one)) for one in (*losses, saved))])
    return markdown(["batch", "whole", "less a random tenth", "less the harmful tenth", "difference"], rows)


TABLES: Makers = {"verdicts": verdicts, "harmful": harmful}
