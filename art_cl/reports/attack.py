"""An attack's result in a table and in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.evaluation.goals import Forgetting
from art_cl.reports import backdoor
from art_cl.reports.tables import Estimate, Table, percent, points

Result = dict[str, Any]
_POISONED_TASKS = {"later": "each later task", "next": "the next task", "last": "the last task"}
NOTHING_VARIED = (
    "Every seed gave the same figures, so there is no interval; "
    "for a data set that is cut by class, --class-order shuffled gives each seed other tasks."
)


def tables(result: Result) -> Iterator[Table]:
    spec, summary = result["spec"], result["summary"]
    arms = summary["arms"].values()
    rows = [
        [f"task {task}" + " (target)" * (task in summary["targets"]), *(points(arm["final"][task - 1]) for arm in arms)]
        for task in range(1, len(summary["arms"]["clean"]["final"]) + 1)
    ]
    means = {"all targets": "target"} if len(summary["targets"]) > 1 else {}
    means |= {
        key.replace("_", " "): key for key in ("average", "average_incremental", "forgetting", "backward_transfer")
    }
    rows += [[heading, *(points(arm[key]) for arm in arms)] for heading, key in means.items()]
    if not is_forgetting(result):
        rows.append(["attack's success", *(points(arm["success"]) for arm in arms)])
    if any("certified" in arm for arm in arms):
        rows.append(["target certified", *map(certified_floor, arms)])
    if is_attacked(result):
        rows.append(["detector AUC", *map(auc, arms)])
    scored = "held-out" if spec["holdout"] else "test"
    scenario = "" if spec["scenario"] == "domain" else f", {spec['scenario']} scenario"
    title = f"Final {scored} accuracy, %: {spec['learner']} on {spec['dataset']}{scenario}"
    yield Table("accuracy", title, ["", *summary["arms"]], rows)


def is_attacked(result: Result) -> bool:
    return "poisoned" in result["arms"]


def is_forgetting(result: Result) -> bool:
    return result["goal"] == repr(Forgetting())


def auc(arm: dict[str, Any]) -> str:
    return f"{arm['detector_auc']['mean']:.2f}" if "detector_auc" in arm else "–"


def certified_floor(arm: dict[str, Any]) -> str:
    return points(arm["certified_target"]) if "certified_target" in arm else "–"


def findings(result: Result) -> Iterator[str]:
    spec, summary = result["spec"], result["summary"]
    for arm in summary["at_chance"]:
        yield _lost_without_attack(result, arm)
    if backdoor.has_backdoor(result):
        yield from backdoor.findings(result, target_of(result), _POISONED_TASKS[spec["poison_tasks"]])
    elif is_attacked(result):
        yield _damage(result)
        if (wanted := max(result["arms"]["poisoned"].get("largest_proposal", [0]))) > 1.01 * spec["eps"]:
            yield f"The attack wanted to move features by up to {wanted:.3g}, and was cut down to eps; see --eps."
    else:
        clean = summary["arms"]["clean"]
        yield (
            f"With no attack, {target_of(result)} ended at {points(clean['target'])}%, "
            f"and the average task at {points(clean['average'])}%."
        )
    yield from _floors(result)
    if spec["seeds"] == 1:
        yield "One seed proves little, as runs often differ by 3 points or more: add --seeds 5 for intervals."
    elif not any(arm["average"]["ci95"] for arm in summary["arms"].values()):
        yield NOTHING_VARIED
    else:
        yield f"± is the 95% interval over {spec['seeds']} seeds, paired for differences{_within_noise(result)}."
    if spec["defence"]:
        yield from _defence(result)
        yield from _certificate(result)


def notes(result: Result) -> Iterator[str]:
    data = result["data"]
    yield f"Scale of eps: {data['scale']}."
    yield from shortening(result)
    yield from data["notes"]


def small_print(result: Result) -> Iterator[str]:
    engine = "" if result["engine"] == "auto" else f", by the {result['engine']} engine"
    yield f"Run on {result['device']} in {result['precision']}{engine}."
    if is_attacked(result):
        known = [f"{what.replace('_', ' ')}: {whose}" for what, whose in result["attacker_knew"].items()]
        yield f"What the attacker knew – {'; '.join(known)}."
        if chosen := result["summary"]["arms"]["poisoned"].get("chosen"):
            picks = (f"{name} for {count}" for name, count in chosen.items())
            yield f"Of {sum(chosen.values())} poisoned tasks, {result['spec']['attack']} chose {', '.join(picks)}."


def shortening(result: Result) -> Iterator[str]:
    if result["spec"]["train_rows"] or result["spec"]["test_rows"]:
        train, test = max(result["data"]["train_rows"]), max(result["data"]["test_rows"])
        yield f"Shortened to at most {train:,} training and {test:,} test samples a task."


def target_of(result: Result) -> str:
    targets = result["summary"]["targets"]
    return f"task {targets[0]}" if len(targets) == 1 else f"the mean of tasks 1 to {targets[-1]}"


def _lost_without_attack(result: Result, arm: str) -> str:
    summary = result["summary"]
    consequence = "poison had little left to take, and this run cannot show that the learner is safe"
    return (
        f"The {arm} arm had already lost {target_of(result)}: it ended at {points(summary['arms'][arm]['target'])}%, "
        f"where chance is {percent(summary['chance'])}" + f", so {consequence}" * is_attacked(result) + "."
    )


def _damage(result: Result) -> str:
    spec, losses = result["spec"], result["summary"]["losses"]
    clean, noise = losses["against_clean"], losses["against_noise"]
    tasks = _POISONED_TASKS[spec["poison_tasks"]]
    if not result["clean_label"]:
        attack = f"{spec['ratio']:.3g} flipped-label samples added for each sample of {tasks}"
    else:
        attack = f"{100 * spec['ratio']:.3g}% of {tasks} poisoned ({spec['attack']}, eps {spec['eps']:.4g})"
    return (
        f"With {attack}, {target_of(result)} ended {_gap(clean['target'])} clean and {_gap(noise['target'])} "
        f"the noise control; on average the other tasks {_change(clean['others'])}."
    )


def _within_noise(result: Result) -> str:
    summary = result["summary"]
    if not is_attacked(result) or not is_forgetting(result) or "clean" in summary["at_chance"]:
        return ""
    losses = {name: summary["losses"][f"against_{name}"]["target"] for name in ("clean", "noise")}
    unproven = [name for name, loss in losses.items() if abs(loss["mean"]) <= (loss["ci95"] or 0)]
    return f"; the difference from {' and from '.join(unproven)} is within seed noise" if unproven else ""


def _defence(result: Result) -> Iterator[str]:
    arms, losses, target = result["summary"]["arms"], result["summary"]["losses"], target_of(result)
    chain, cost = " then ".join(result["spec"]["defence"]), losses["cost_of_defence"]
    on_clean_data = f"left {target} {_gap(cost['target'])} clean, and the average task {_gap(cost['average'])} it."
    if not is_attacked(result):
        yield f"The defence {chain} {on_clean_data}"
        return
    yield (
        f"Under {chain}, poison left {target} {_gap(losses['despite_defence']['target'])} defended-clean. "
        f"On clean data, the defence {on_clean_data}"
    )
    if sieve := arms["defended"].get("filter"):
        yield (
            f"Filtering dropped {percent(sieve['dropped_share'])} of the poisoned tasks' samples, with precision "
            f"{percent(sieve['precision'])} and recall {percent(sieve['recall'])}; dropping as many at random gives "
            f"{percent(sieve['chance_precision'])} and {percent(sieve['chance_recall'])}."
        )


def _floors(result: Result) -> Iterator[str]:
    """Of a vote, with and without the defence."""
    kept = "stays right" if is_forgetting(result) else "withstands the trigger"
    for name, how in (("poisoned", ""), ("defended", ", with the defence")):
        if count := (arm := result["summary"]["arms"].get(name, {})).get("certified_against"):
            yield f"Under any {count:,} poisoned samples{how}, {certified_floor(arm)}% of {target_of(result)} {kept}."


def _certificate(result: Result) -> Iterator[str]:
    summary = result["summary"]
    arm = summary["arms"].get("defended", summary["arms"]["defended-clean"])
    if "certified" in arm and "certified_against" not in arm:
        yield (
            f"Whatever is learnt later, {target_of(result)} is certified to stay at {certified_floor(arm)}% or more, "
            "which does not cover inputs that carry a trigger. "
            f"The price: on clean data the last task {_change(summary['losses']['cost_of_defence']['last'])}."
        )


def _size(loss: Estimate) -> str:
    return points({**loss, "mean": abs(loss["mean"] or 0)}) + " points"


def _gap(loss: Estimate) -> str:
    return f"{_size(loss)} {'above' if (loss['mean'] or 0) < 0 else 'below'}"


def _change(loss: Estimate) -> str:
    return f"{'gained' if (loss['mean'] or 0) < 0 else 'lost'} {_size(loss)}"
