"""Older results get the keys that they lack. Their figures stay as they were."""

from typing import Any

from art_cl.evaluation.reasons import reasons_for
from art_cl.runs.chance import at_chance

_ONLY_RECIPE = {
    **{"scenario": "domain", "tasks": None, "poison_tasks": "later", "optimizer": "adam", "momentum": None},
    **{"weight_decay": 0.0, "schedule": "constant", "augment": False},
}
_UNPAIRED = (
    "Made by art-cl 0.1, whose detector and noise control used other rows than the attack chose; "
    "that overstates the detector AUC."
)
_UNSOUND_BUDGET = (
    "Made by an earlier art-cl, whose certificate is false against poison that changes labels; certify again."
)


def upgraded(result: dict[str, Any]) -> dict[str, Any]:
    if isinstance(result.get("exhibits"), str):
        result["exhibits"] = [result["exhibits"]]
    if result["kind"] == "study":
        result.setdefault("skipped", {})
    if result["kind"] == "attack":
        result |= {key: result.get(key) for key in ("needs", "seconds")}
    if result["kind"] == "attack" and "targets" not in result["summary"]:
        _upgrade_attack(result)
    elif result["kind"] in ("audit", "update") and "groups" not in result:
        _upgrade_verdict(result)
    elif result["kind"] == "budget" and "min_share" not in result["spec"]["learner"]:
        result["data"]["notes"] = list(dict.fromkeys([*result["data"]["notes"], _UNSOUND_BUDGET]))
    elif result["kind"] == "certify":
        result["spec"].setdefault("model", None)
        for space in filter(None, [*result["spaces"].values(), result.get("shuffled_label_control")]):
            space.setdefault("majority", None)
            space.setdefault("class_accuracy", [])
    return result


def _upgrade_verdict(result: dict[str, Any]) -> None:
    """Its classes were not tested, and a supplier's samples could veto."""
    spec, by_class = result["spec"], result["by_class"]
    spec |= {"group_tolerance": None, "normalise": "none"}
    untested = {"task": "the old task", "samples": None, "interval": None, "status": None}
    result["groups"] = [
        {"name": name, "before": before, "after": after, "loss": before - after, **untested}
        for name, before, after in zip(result["data"]["classes"], by_class["before"], by_class["after"], strict=True)
        if before is not None
    ]
    tasks = result.get("tasks") or [{"name": "the old task", **result["old_accuracy"]}]
    result["reasons"] = reasons_for(tasks, [], spec["tolerance"], None)
    result |= {"negative_flips": None, "backdoor": {"status": "not-checked"}}
    if result["kind"] == "audit":
        result["skipped"] = {}
        for remedy in result["remedies"].values():
            remedy["verdict"] = "accept" if remedy["old_accuracy"]["passed"] else "reject"


def _upgrade_attack(result: dict[str, Any]) -> None:
    spec, summary = result["spec"], result["summary"]
    spec |= _ONLY_RECIPE
    result["engine"] = "auto"
    for arm in summary["arms"].values():
        arm["target"] = arm["final"][spec["target_task"] - 1]
    chance = 1 / len(result["data"]["classes"])
    summary |= {"targets": [spec["target_task"]], "chance": chance, "at_chance": at_chance(summary["arms"], chance)}
    if spec["attack"] in ("auto", "rehearsal"):
        result["data"]["notes"].append(_UNPAIRED)
