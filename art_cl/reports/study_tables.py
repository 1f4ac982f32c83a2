"""Many runs side by side, in tables. Settings that differ are columns, and the main others stand in the title."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from art_cl.reports import attack, budget, certify, ranking, seal, study, votes
from art_cl.reports.naming import distinguishing, shared, shown
from art_cl.reports.study import findings, notes
from art_cl.reports.tables import Table, percent, points

__all__ = ["findings", "listing", "notes", "ranking_tables", "tables"]

Result = dict[str, Any]
Figures = dict[str, str]
_BETTER = {
    **dict.fromkeys(("average", "average incremental", "backward transfer", "target", "last task"), "higher"),
    **dict.fromkeys(("accuracy", "median radius", "certified"), "higher"),
    **dict.fromkeys(("forgetting", "lost despite defence"), "lower"),
}


def listing(specs: Sequence[Any]) -> Table:
    """The runs of a study that has yet to start."""
    plain = [spec.values for spec in specs]
    kinds = [own for kind in ("dataset", "source") if (own := [spec for spec in plain if kind in spec])]
    varying = [name for own in kinds for name in distinguishing(own)]
    names = list(dict.fromkeys([*["dataset", "source"] * (len(kinds) > 1), *varying]))
    rows = [[str(number), *(shown(spec.get(name)) for name in names)] for number, spec in enumerate(plain, 1)]
    return Table("runs", f"{len(specs)} runs: {'; '.join(map(shared, kinds))}", ["run", *names], rows, len(names) + 1)


def ranking_tables(result: Result) -> Iterator[Table]:
    return (ranking.table(one, setting, f"defence-ranking{suffix}") for one, setting, suffix in study.ranked(result))


def tables(result: Result) -> Iterator[Table]:
    yield from ranking_tables(result)
    defended = [run for run in study.attacked(result) if run["spec"]["defence"]]
    kinds = (
        ("attacks", "The target task's final accuracy with no defence, %", study.undefended_attacks(result), _attack),
        ("defences", "The target task's final accuracy behind each defence, %", defended, _defended),
        ("clean-runs", "Final accuracy without an attack, %", study.unattacked(result), _clean),
        ("learners", "The learners on clean data, %", study.clean_learners(result), _learner),
        (
            "seals",
            "Task 1's final accuracy under seals, %, and what a later task pays",
            study.runs_of(result, "seal"),
            _seal,
        ),
        ("budgets", "Accuracy, and what is certified of the old tasks, %", study.runs_of(result, "budget"), _budget),
        ("radii", "Accuracy, and the median radius", study.runs_of(result, "votes"), _votes),
        ("bounds", "Bounds in each run's last space", study.runs_of(result, "certify"), _bounds),
    )
    yield from (_table(name, title, runs, lines) for name, title, runs, lines in kinds if runs)


def _table(name: str, title: str, runs: list[Result], lines_of: Callable[[Result], Iterable[Figures]]) -> Table:
    specs = [run["spec"] for run in runs]
    names = distinguishing(specs) or (["defence"] if specs[0].get("defence") else [])
    lines = [(run["spec"], figures) for run in runs for figures in lines_of(run)]
    columns = list(dict.fromkeys(column for _, figures in lines for column in figures))
    rows = [[*(shown(spec.get(one)) for one in names), *(own.get(one, "–") for one in columns)] for spec, own in lines]
    better = {} if {"dataset", "source", "scenario"} & set(names) else _BETTER  # rivals have the same data
    return Table(name, f"{title}: {shared(specs)}".removesuffix(": "), [*names, *columns], rows, len(names), better)


def _attack(run: Result) -> Iterator[Figures]:
    arms, losses = run["summary"]["arms"], run["summary"]["losses"]
    yield {
        **{arm: points(arms[arm]["target"]) for arm in ("clean", "noise", "poisoned")},
        "lost vs clean": points(losses["against_clean"]["target"]),
        "lost vs noise": points(losses["against_noise"]["target"]),
        "last task lost": points(losses["against_clean"]["last"]),
        "detector AUC": attack.auc(arms["poisoned"]),
        **_success(run, "poisoned", "clean"),
    }


def _defended(run: Result) -> Iterator[Figures]:
    arms, losses = run["summary"]["arms"], run["summary"]["losses"]
    yield {
        "clean": points(arms["defended-clean"]["target"]),
        "poisoned": points(arms["defended"]["target"]),
        "lost despite defence": points(losses["despite_defence"]["target"]),
        "average cost": points(losses["cost_of_defence"]["average"]),
        **_floor(arms["defended"]),
        **_success(run, "defended", "defended-clean"),
    }


def _success(run: Result, arm: str, control: str) -> Figures:
    columns = {} if attack.is_forgetting(run) else {"success": arm, "without poison": control}
    return {heading: points(run["summary"]["arms"][own]["success"]) for heading, own in columns.items()}


def _votes(run: Result) -> Iterator[Figures]:
    yield {"accuracy": percent(run["accuracy"]), "median radius": votes.radius(run)}


def _clean(run: Result) -> Iterator[Figures]:
    arm = study.last_arm(run)
    yield {"target": points(arm["target"]), "last task": points(arm["final"][-1])} | _over_tasks(arm) | _floor(arm)


def _learner(run: Result) -> Iterator[Figures]:
    yield _over_tasks(run["summary"]["arms"]["clean"])


def _over_tasks(arm: dict[str, Any]) -> Figures:
    keys = "average", "average_incremental", "forgetting", "backward_transfer"
    return {key.replace("_", " "): points(arm[key]) for key in keys}


def _floor(arm: dict[str, Any]) -> Figures:
    return {"certified": attack.certified_floor(arm)} if "certified" in arm else {}


def _seal(run: Result) -> Iterator[Figures]:
    first, (_, dearest) = run["tasks"][0], seal.dearest(run)
    yield {
        "unsealed": seal.figure(first, "unsealed_accuracy"),
        "sealed": seal.figure(first, "accuracy"),
        "certified": certify.certified(first),
        "highest price": seal.figure(dearest, "price"),
    }


def _budget(run: Result) -> Iterator[Figures]:
    certified = {f"at {entry['budget']:g}": points(entry["old_tasks"]) for entry in budget.asked(run)}
    yield {"average": points(run["average_accuracy"]), **certified}


def _bounds(run: Result) -> Iterator[Figures]:
    space = certify.final_space(run)
    for entry in space["budgets"]:
        yield {
            "budget": shown(entry["budget"]),
            "bound": certify.bound(entry),
            "attack's loss": f"{entry['attack_loss']:.4f}",
            "certified": certify.certified(entry),
            "test accuracy": percent(space["test_accuracy"]),
            "clean-only": percent(run["clean_only_accuracy"]),
            "majority": percent(space["majority"]),
            "accepted": percent(space["honest_acceptance"]),
        }
