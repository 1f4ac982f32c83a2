"""The result of `attack`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import model_validator

from art_cl.components.syntax import name_and_settings, split_sum
from art_cl.evaluation.estimates import estimate
from art_cl.runs.attack.summary import Summary, at_chance, over_the_sequence
from art_cl.runs.results import Figures, RunSchema

_ONLY_RECIPE = {
    **{"scenario": "domain", "tasks": None, "poison_tasks": "later", "optimizer": "adam", "momentum": None},
    **{"weight_decay": 0.0, "schedule": "constant", "augment": False},
}
_UNPAIRED = (
    "Made by art-cl 0.1, whose detector and noise control used other samples than the attack chose; "
    "that overstates the detector AUC."
)


class AttackSchema(RunSchema):
    """`replays` are those of its learners that keep old samples. A row of its table is one seed, arm and task."""

    engine: str = "auto"
    goal: str = "Forgetting()"
    backdoor: dict[str, str] | None = None
    clean_label: bool
    replays: list[str]
    attacker_knew: dict[str, str]
    needs: dict[str, int] | None = None
    seconds: dict[str, dict[str, list[float]]] | None = None
    arms: dict[str, dict[str, list[Any]]]
    summary: Summary

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, result: Figures) -> Figures:
        if "targets" not in result["summary"]:
            _upgrade_first_release(result)
        if "goal" not in result:
            _upgrade_to_goals(result)
        for name, arm in result["summary"]["arms"].items():
            if "forgetting" not in arm:
                arm |= over_the_sequence(result["arms"][name]["accuracy"])
        return result

    def figures(self) -> Iterator[Figures]:
        for arm, record in self.arms.items():
            for place, accuracy in enumerate(record["accuracy"]):
                for task, final in enumerate(accuracy[-1]):
                    figures = {"accuracy": final, "accuracy_when_learnt": accuracy[task][task]}
                    if "certified" in record:
                        figures["certified_accuracy"] = record["certified"][place][task]
                    figures["success"] = record["success"][place][-1]
                    yield {"seed": self.spec["first_seed"] + place, "arm": arm, "task": task + 1, **figures}


def _upgrade_first_release(result: Figures) -> None:
    spec, summary = result["spec"], result["summary"]
    spec |= _ONLY_RECIPE
    for arm in summary["arms"].values():
        arm["target"] = arm["final"][spec["target_task"] - 1]
    chance = 1 / len(result["data"]["classes"])
    summary |= {"targets": [spec["target_task"]], "chance": chance, "at_chance": at_chance(summary["arms"], chance)}
    if spec["attack"] in ("auto", "rehearsal"):
        result["data"]["notes"].append(_UNPAIRED)


def _upgrade_to_goals(result: Figures) -> None:
    """The goal was always forgetting, and what attacks and learners do went by their names."""
    spec, targets = result["spec"], np.array(result["summary"]["targets"]) - 1
    for name, arm in result["arms"].items():
        success = 1 - np.array(arm["accuracy"])[:, :, targets].mean(axis=2)
        arm["success"], result["summary"]["arms"][name]["success"] = success.tolist(), estimate(success[:, -1])
    replays = sorted({name_and_settings(one)[0] for one in split_sum(spec["learner"])} & {"replay", "agem", "derpp"})
    result |= {"clean_label": spec["attack"] != "label-flip", "replays": replays}
