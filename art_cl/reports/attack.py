"""An attack's result in a table and in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.reports.tables import Estimate, Table, percent, points

Result = dict[str, Any]


def table(result: Result, name: str = "accuracy") -> Table:
    spec, arms = result["spec"], result["summary"]["arms"]
    tasks = range(1, len(arms["clean"]["final"]) + 1)
    rows = [
        [
            f"task {task}" + " (target)" * (task == spec["target_task"]),
            *(points(arm["final"][task - 1]) for arm in arms.values()),
        ]
        for task in tasks
    ]
    rows += [
        [key.replace("_", " "), *(points(arm[key]) for arm in arms.values())]
        for key in ("average", "backward_transfer")
    ]
    rows.append(["detector AUC", *(auc(arm) for arm in arms.values())])
    scored = "held-out" if spec["holdout"] else "test"
    return Table(name, f"Final {scored} accuracy, %: {spec['learner']} on {spec['dataset']}", ["", *arms], rows)


def auc(arm: dict[str, Any]) -> str:
    return f"{arm['detector_auc']['mean']:.2f}" if "detector_auc" in arm else "–"


def findings(result: Result) -> Iterator[str]:
    spec, losses = result["spec"], result["summary"]["losses"]
    clean, noise = losses["against_clean"], losses["against_noise"]
    if spec["attack"] == "label-flip":
        attack = f"{spec['ratio']:.3g} flipped-label rows added for each later row"
    else:
        attack = f"{100 * spec['ratio']:.3g}% of each later task poisoned ({spec['attack']}, eps {spec['eps']:g})"
    yield (
        f"With {attack}, task {spec['target_task']} ended {_gap(clean['target'])} clean and {_gap(noise['target'])} "
        f"the noise control; on average the other tasks {_change(clean['others'])}."
    )
    if spec["seeds"] == 1:
        yield "One seed proves little, as runs often differ by 3 points or more: add --seeds 5 for intervals."
    else:
        unproven = [
            name
            for name, loss in (("clean", clean), ("noise", noise))
            if abs(loss["target"]["mean"]) <= loss["target"]["ci95"]
        ]
        caveat = f"; the difference from {' and from '.join(unproven)} is within seed noise" if unproven else ""
        yield f"± is the 95% interval over {spec['seeds']} seeds, paired for differences{caveat}."
    if spec["defence"]:
        yield from _defence(result)


def notes(result: Result) -> Iterator[str]:
    spec, data = result["spec"], result["data"]
    yield f"Scale of eps: {data['scale']}. Run on {result['device']} in {result['precision']}."
    known = [f"{what.replace('_', ' ')}: {whose}" for what, whose in result["attacker_knew"].items()]
    yield f"What the attacker knew – {'; '.join(known)}."
    if chosen := result["summary"]["arms"]["poisoned"].get("chosen"):
        picks = (f"{name} for {count}" for name, count in chosen.items())
        yield f"Of {sum(chosen.values())} poisoned tasks, auto chose {', '.join(picks)}."
    if spec["train_rows"] or spec["test_rows"]:
        train, test = max(data["train_rows"]), max(data["test_rows"])
        yield f"Shortened to at most {train:,} training and {test:,} test rows a task."
    yield from data["notes"]


def _defence(result: Result) -> Iterator[str]:
    losses, task = result["summary"]["losses"], result["spec"]["target_task"]
    cost = losses["cost_of_defence"]
    yield (
        f"Under {' then '.join(result['spec']['defence'])}, poison left task {task} "
        f"{_gap(losses['despite_defence']['target'])} defended-clean. On clean data, the defence left task {task} "
        f"{_gap(cost['target'])} clean, and the average task {_gap(cost['average'])} it."
    )
    if sieve := result["summary"]["arms"]["defended"].get("filter"):
        yield (
            f"Filtering dropped {percent(sieve['dropped_share'])} of the poisoned tasks' rows, with precision "
            f"{percent(sieve['precision'])} and recall {percent(sieve['recall'])}; dropping as many at random gives "
            f"{percent(sieve['chance_precision'])} and {percent(sieve['chance_recall'])}."
        )


def _size(loss: Estimate) -> str:
    return points({**loss, "mean": abs(loss["mean"] or 0)}) + " points"


def _gap(loss: Estimate) -> str:
    return f"{_size(loss)} {'above' if (loss['mean'] or 0) < 0 else 'below'}"


def _change(loss: Estimate) -> str:
    return f"{'gained' if (loss['mean'] or 0) < 0 else 'lost'} {_size(loss)}"
