"""What every result with a verdict holds."""

from typing import Literal

from pydantic import Field, model_validator

from art_cl.evaluation.reasons import reasons_for
from art_cl.runs.results import Figures, RunSchema

OLD_TASK = "the old task"


class VerdictSchema(RunSchema):
    verdict: Literal["accept", "reject"]
    reasons: list[str]
    fingerprints: dict[str, str | None]
    old_accuracy: Figures
    new_accuracy: Figures | None
    negative_flips: float | None = None
    groups: list[Figures]
    flipped: list[Figures] = Field(default_factory=list)
    backdoor: Figures = Field(default_factory=lambda: {"status": "not-checked"})

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, result: Figures) -> Figures:
        """In format 1 at first, no class was tested, and a supplier's samples could veto."""
        if "groups" in result:
            return result
        spec, by_class = result["spec"], result["by_class"]
        spec |= {"group_tolerance": None, "normalise": "none", "slice": [], "protect": []}
        untested = {
            "kind": "class",
            "task": OLD_TASK,
            "protected": False,
            "samples": None,
            "interval": None,
            "status": None,
        }
        groups = [
            {"name": name, "before": before, "after": after, "loss": before - after, **untested}
            for name, before, after in zip(
                result["data"]["classes"], by_class["before"], by_class["after"], strict=True
            )
            if before is not None
        ]
        for remedy in result.get("remedies", {}).values():
            remedy["verdict"] = "accept" if remedy["old_accuracy"]["passed"] else "reject"
        tasks = result.get("tasks") or [{"name": OLD_TASK, **result["old_accuracy"]}]
        return result | {"groups": groups, "reasons": reasons_for(tasks, [], spec["tolerance"], None)}
