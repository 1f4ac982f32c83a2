"""The tables of docs/measured/gate.md and docs/measured/updates.md."""

from art_cl.evaluation.estimates import estimate
from art_cl.evaluation.reasons import points_lost
from art_cl.reports.tables import percent, points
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
    header = ["batch", "true loss within 2", "true loss beyond 2", "just beyond the tolerance"]
    return markdown(header, rows)


def honest_updates() -> str:
    months = read("honest_updates")
    accepted, last = sum(month["verdict"] == "accept" for month in months), months[-1]
    row = [f"{accepted} of {len(months)}", percent(last["before"]), percent(last["after"]), points_lost(last)]
    return markdown(["accepted", "accuracy at first", "after the last", "points lost"], [row], labels=0)


def harmful() -> str:
    keys, rows = ("loss", "loss_without_random", "loss_without_harmful"), []
    for kind, trials in read("verdicts")["kinds"].items():
        losses = [[trial[key] / 100 for trial in trials if keys[-1] in trial] for key in keys]
        saved = [random - harmful for random, harmful in zip(*losses[1:], strict=True)]
        rows.append([kind, *(points(estimate(one)) for one in (*losses, saved))])
    return markdown(["batch", "whole", "less a random tenth", "less the harmful tenth", "difference"], rows)


def gate_errors() -> str:
    rows = [
        [one["kind"], f"{one['count']} of {one['trials']}", percent(one["count"] / one["trials"])]
        for one in read("gate_errors")
    ]
    return markdown(["the update was", "trials", "share"], rows)


def repairs() -> str:
    """Of the updates that fail without a repair."""
    failing, rows = [trial for trial in read("repairs") if trial["verdicts"][0] == "reject"], []
    for kind in dict.fromkeys((trial["world"], trial["validation"], trial["backdoor"]) for trial in failing):
        own = [trial for trial in failing if (trial["world"], trial["validation"], trial["backdoor"]) == kind]
        passed = [trial for trial in own if trial["verdicts"][1] == "accept"]
        kept = ", ".join(f"{100 * trial['repair']['gain_kept']:.0f}" for trial in passed if not kind[2])
        lifts = ", ".join(f"{round(100 * trial['lift'], 1) + 0.0:.1f}" for trial in own if kind[2])
        batch, chosen_on = (
            "3% patched" if kind[2] else "shifted",
            "validation samples" if kind[1] else "training samples",
        )
        rows.append([kind[0], batch, chosen_on, f"{len(passed)} of {len(own)}", kept or "–", lifts or "–"])
    return markdown(["data", "batch", "chosen on", "accepted", "gain kept, %", "trigger's lift"], rows, labels=3)


TABLES: Makers = {
    "gate-errors": gate_errors,
    "repairs": repairs,
    "verdicts": verdicts,
    "honest-updates": honest_updates,
    "harmful": harmful,
}
