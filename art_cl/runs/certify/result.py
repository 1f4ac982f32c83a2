"""The results of `certify`."""

from collections.abc import Iterator

from pydantic import model_validator

from art_cl.data.tasks import DataFacts
from art_cl.evaluation.estimates import Estimate
from art_cl.runs.results import Figures, RunSchema, scalars

_UNSOUND = "Made by an earlier art-cl, whose certificate is false against poison that changes labels; certify again."


class SealSchema(RunSchema):
    """`tasks` and `covers` hold means over `seeds`. A row of its table is one seed and task."""

    engine: str
    features: str | None
    tasks: list[Figures]
    covers: list[Figures]
    seeds: list[Figures]

    def figures(self) -> Iterator[Figures]:
        for seed, record in enumerate(self.seeds, self.spec["first_seed"]):
            for number, task in enumerate(record["tasks"], 1):
                yield {"seed": seed, "task": number, **scalars(task)}


class BudgetSchema(RunSchema):
    """`tasks` are at the largest budget asked for. A row of its table is one budget and task."""

    average_accuracy: Estimate
    tasks: list[Figures]
    budgets: list[Figures]
    seeds: list[Figures]

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, result: Figures) -> Figures:
        if "min_share" not in result["spec"]["learner"] and _UNSOUND not in result["data"]["notes"]:
            result["data"]["notes"].append(_UNSOUND)
        return result

    def figures(self) -> Iterator[Figures]:
        for entry in self.budgets:
            for number, (task, own) in enumerate(zip(self.tasks, entry["tasks"], strict=True), 1):
                yield {"budget": entry["budget"], "task": number, **scalars(task | own)}


class VotesSchema(RunSchema):
    """`voters` are `neighbours`, `ranks` or `partitions`. A row of its table is one task and one amount of poison."""

    voters: str
    accuracy: float
    median_radius: int | None
    curve: list[Figures]
    tasks: list[Figures]
    backdoor: dict[str, str] | None

    def figures(self) -> Iterator[Figures]:
        for number, task in enumerate(self.tasks, 1):
            yield from ({"task": number, **scalars(task), **scalars(entry)} for entry in task["curve"])


class LinearSchema(RunSchema):
    """A row of its table is one space and budget."""

    target_data: DataFacts | None
    clean_only_accuracy: float
    spaces: dict[str, Figures]

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, result: Figures) -> Figures:
        result["spec"].setdefault("model", None)
        for space in filter(None, [*result["spaces"].values(), result.get("shuffled_label_control")]):
            space.setdefault("majority", None)
            space.setdefault("class_accuracy", [])
        return result

    def figures(self) -> Iterator[Figures]:
        for name, space in self.spaces.items():
            own = {key: space[key] for key in ("majority", "norm_cap", "clean_loss", "honest_acceptance")}
            for budget in space["budgets"]:
                baseline = {"clean_only_accuracy": self.clean_only_accuracy}
                yield {"space": name, "accuracy": space["test_accuracy"], **own, **scalars(budget), **baseline}
