"""What runs return. Each result is the dictionary of its `result.json`, whose keys are also typed attributes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from art_cl.data.tasks import DataFacts
from art_cl.errors import InputError
from art_cl.runs.software import versions
from art_cl.runs.upgrades import upgraded

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
RESULT = "result.json"


class Estimate(TypedDict):
    """The mean over seeds, and the half-width of its 95% t interval; None for one seed, or if all seeds agree."""

    mean: float
    ci95: float | None


class ArmSummary(TypedDict):
    final: list[Estimate]
    target: Estimate
    average: Estimate
    backward_transfer: Estimate
    over_time: list[list[float]]
    certified: NotRequired[list[Estimate]]
    certified_target: NotRequired[Estimate]
    detector_auc: NotRequired[Estimate]
    chosen: NotRequired[dict[str, int]]
    filter: NotRequired[dict[str, float | None]]


class Summary(TypedDict):
    """`at_chance` names the unpoisoned arms that lost the target without any attack."""

    arms: dict[str, ArmSummary]
    losses: dict[str, dict[str, Estimate]]
    targets: list[int]
    chance: float
    at_chance: list[str]


class Result(dict[str, Any]):
    format: int
    kind: str

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def rows(self) -> Iterator[dict[str, Any]]:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """One long table, with every setting as a column."""
        import pandas as pd

        return pd.DataFrame(self.rows())


class RunResult(Result):
    spec: dict[str, Any]
    versions: dict[str, str]
    device: str
    precision: str
    data: DataFacts

    def rows(self) -> Iterator[dict[str, Any]]:
        settings = {name: _cell(value) for name, value in self.spec.items()}
        return ({"kind": self.kind, **settings, **row} for row in self._figures())

    def _figures(self) -> Iterator[dict[str, Any]]:
        raise NotImplementedError


class AttackResult(RunResult):
    """A row of its table is one seed, arm and task. Results are equal if all but their `seconds` are."""

    engine: str
    attacker_knew: dict[str, str]
    arms: dict[str, dict[str, list[Any]]]
    summary: Summary
    needs: dict[str, int] | None
    seconds: dict[str, dict[str, list[float]]] | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and {**self, "seconds": None} == {**other, "seconds": None}

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _figures(self) -> Iterator[dict[str, Any]]:
        for arm, record in self.arms.items():
            for place, accuracy in enumerate(record["accuracy"]):
                for task, final in enumerate(accuracy[-1]):
                    figures = {"accuracy": final, "accuracy_when_learnt": accuracy[task][task]}
                    if "certified" in record:
                        figures["certified_accuracy"] = record["certified"][place][task]
                    yield {"seed": self.spec["first_seed"] + place, "arm": arm, "task": task + 1, **figures}


class CertifyResult(RunResult):
    """A row of its table is one space and budget."""

    target_data: DataFacts | None
    clean_only_accuracy: float
    spaces: dict[str, dict[str, Any]]

    def _figures(self) -> Iterator[dict[str, Any]]:
        for name, space in self.spaces.items():
            for budget in space["budgets"]:
                yield {
                    "space": name,
                    "accuracy": space["test_accuracy"],
                    **{key: space[key] for key in ("majority", "norm_cap", "clean_loss", "honest_acceptance")},
                    **_scalars(budget),
                    "clean_only_accuracy": self.clean_only_accuracy,
                }


class SealResult(RunResult):
    """`tasks` and `covers` hold means over `seeds`. A row of its table is one seed and task."""

    engine: str
    features: str | None
    tasks: list[dict[str, Any]]
    covers: list[dict[str, Any]]
    seeds: list[dict[str, Any]]

    def _figures(self) -> Iterator[dict[str, Any]]:
        for seed, record in enumerate(self.seeds, self.spec["first_seed"]):
            for number, task in enumerate(record["tasks"], 1):
                yield {"seed": seed, "task": number, **_scalars(task)}


class BudgetResult(RunResult):
    """`tasks` are at the largest budget asked for. A row of its table is one budget and task."""

    average_accuracy: Estimate
    tasks: list[dict[str, Any]]
    budgets: list[dict[str, Any]]
    seeds: list[dict[str, Any]]

    def _figures(self) -> Iterator[dict[str, Any]]:
        for entry in self.budgets:
            for number, (task, own) in enumerate(zip(self.tasks, entry["tasks"], strict=True), 1):
                yield {"budget": entry["budget"], "task": number, **_scalars(task | own)}


class VerdictResult(RunResult):
    verdict: str
    reasons: list[str]
    groups: list[dict[str, Any]]
    negative_flips: float | None
    fingerprints: dict[str, str | None]
    old_accuracy: dict[str, Any]
    new_accuracy: dict[str, Any]
    by_class: dict[str, list[float | None]]


class AuditResult(VerdictResult):
    """A row of its table is the model as asked, or under one remedy."""

    remedies: dict[str, dict[str, Any]]
    skipped: dict[str, str]
    harmful: list[dict[str, Any]]

    def _figures(self) -> Iterator[dict[str, Any]]:
        for remedy, figures in {"none": self, **self.remedies}.items():
            yield {"remedy": remedy, **_scalars(figures["old_accuracy"])}


class UpdateResult(VerdictResult):
    """A row of its table is one update so far, and one task that judged it."""

    tasks: list[dict[str, Any]]
    history: list[dict[str, Any]]

    def _figures(self) -> Iterator[dict[str, Any]]:
        for number, entry in enumerate(self.history, 1):
            yield from ({"update": number, **_scalars(entry), **_scalars(task)} for task in entry["tasks"])


class StudyResult(Result):
    runs: list[RunResult]
    failures: list[dict[str, Any]]
    skipped: dict[str, str]

    def rows(self) -> Iterator[dict[str, Any]]:
        return ({"run": number, **row} for number, run in enumerate(self.runs, 1) for row in run.rows())


_KINDS: dict[str, type[Result]] = {
    "attack": AttackResult,
    "certify": CertifyResult,
    "seal": SealResult,
    "budget": BudgetResult,
    "audit": AuditResult,
    "update": UpdateResult,
    "study": StudyResult,
}


def heading(kind: str, spec: dict[str, Any], data: DataFacts) -> dict[str, Any]:
    """What the result of every run begins with."""
    machine = {"versions": dict(versions()), "device": spec["device"], "precision": spec.get("precision", "float64")}
    return {"format": FORMAT, "kind": kind, "spec": json.loads(to_json(spec)), **machine, "data": data}


def to_json(content: Any, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"


def read_result(place: str | Path) -> Any:
    """The result in a folder, or in a file of its own."""
    path = Path(place) if Path(place).is_file() else Path(place, RESULT)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{place} holds no readable {RESULT} of art-cl's.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT or "kind" not in content:
        raise InputError(f"{path} is not an art-cl result in format {FORMAT}.")
    try:
        return _typed(content)
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def _typed(content: dict[str, Any]) -> Result:
    if content["kind"] == "study":
        content["runs"] = [_typed(run) for run in content["runs"]]
    return _KINDS[content["kind"]](upgraded(content))


def _scalars(figures: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in figures.items() if not isinstance(value, list | dict)}


def _cell(value: object) -> object:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else value
