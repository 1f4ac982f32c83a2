"""Many runs side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from art_cl.reports import attack, certify
from art_cl.reports.tables import Table, percent, points

Result = dict[str, Any]

# These usually follow from the settings before them, so they are shown only if runs would otherwise look alike.
_FOLLOWERS = (
    "attacker",
    "steps",
    "memory",
    "strength",
    "width",
    "epochs",
    "lr",
    "batch_size",
    "cosine",
    "step_size",
    "precision",
    "map_steps",
    "test_rows",
)


def runs_of(result: Result, kind: str) -> list[Result]:
    return [run for run in result.get("runs", [result]) if run["kind"] == kind]


def distinguishing(specs: Sequence[dict[str, Any]]) -> list[str]:
    """The settings needed to tell these runs apart."""

    def variety(names: Sequence[str]) -> int:
        return len({repr([spec.get(name) for name in names]) for spec in specs})

    present = dict.fromkeys(name for spec in specs for name in spec)
    chosen = [name for name in present if name not in _FOLLOWERS and variety([name]) > 1]
    for name in _FOLLOWERS:
        if variety([*chosen, name]) > variety(chosen):
            chosen.append(name)
    return chosen


def shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(shown, value)) or "none"
    return "–" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def label(spec: dict[str, Any], names: Sequence[str]) -> str:
    return ", ".join(
        shown(spec[n]) if isinstance(spec[n], str) else f"{n.replace('_', '-')} {shown(spec[n])}"
        for n in names
        if n in spec
    )


def run_names(runs: Sequence[Result]) -> list[str]:
    """For each run, what sets it apart from the others of its kind."""
    kinds = {run["kind"] for run in runs}
    names = {kind: distinguishing([run["spec"] for run in runs if run["kind"] == kind]) for kind in kinds}
    return [label(run["spec"], names[run["kind"]]) for run in runs]


def listing(specs: Sequence[Any]) -> Table:
    """The runs of a study that has yet to start."""
    plain = [{field.name: getattr(spec, field.name) for field in fields(spec)} for spec in specs]
    lead = ("dataset", "learner", "attack", "ratio", "seeds", "source", "target")
    varying = [
        name for kind in ("dataset", "source") for name in distinguishing([spec for spec in plain if kind in spec])
    ]
    names = [name for name in dict.fromkeys([*lead, *varying]) if any(name in spec for spec in plain)]
    rows = [[str(number), *(shown(spec.get(name)) for name in names)] for number, spec in enumerate(plain, 1)]
    return Table("runs", f"{len(specs)} runs", ["run", *names], rows, labels=len(names) + 1)


def tables(result: Result) -> Iterator[Table]:
    if attacks := runs_of(result, "attack"):
        yield _attack_table(attacks)
    if certified := runs_of(result, "certify"):
        yield _certify_table(certified)


def most_damaging(runs: Sequence[Result]) -> Result:
    """Among the clean-label attacks, if there are any."""
    return max(
        runs,
        key=lambda run: (
            run["spec"]["attack"] != "label-flip",
            run["summary"]["losses"]["against_clean"]["target"]["mean"],
        ),
    )


def findings(result: Result) -> Iterator[str]:
    if attacks := runs_of(result, "attack"):
        worst, names = most_damaging(attacks), distinguishing([run["spec"] for run in attacks])
        if len(attacks) > 1:
            clear = sum(
                all(_is_clear(run["summary"]["losses"][key]["target"]) for key in ("against_clean", "against_noise"))
                for run in attacks
            )
            kind = "run" if worst["spec"]["attack"] == "label-flip" else "clean-label run"
            yield (
                f"In {clear} of {len(attacks)} attack runs, poison cost the target task more than both controls, "
                f"beyond seed noise. The most damaging {kind} was {label(worst['spec'], names)}."
            )
        yield from attack.findings(worst)
    certified = runs_of(result, "certify")
    names = distinguishing([run["spec"] for run in certified])
    if sound := [run for run in certified if run["spec"]["protocol"] == "sound"]:
        best = max(
            sound, key=lambda run: min(entry["certified_accuracy"] for entry in certify.final_space(run)["budgets"])
        )
        if len(certified) > 1:
            yield f"Of {len(certified)} certify runs, the strongest guarantee is that of {label(best['spec'], names)}."
        yield from certify.findings(best)
    for run in [run for run in certified if run not in sound][:1]:
        yield (f"{label(run['spec'], names)}: " if names else "") + next(certify.findings(run))
    for failure in result.get("failures", ()):
        lead = [
            name
            for name in ("dataset", "learner", "attack", "ratio", "lr", "defence", "source", "target")
            if failure["spec"].get(name)
        ]
        yield f"Failed: {label(failure['spec'], lead)}. {failure['error']}"


def _is_clear(loss: dict[str, Any]) -> bool:
    return loss["ci95"] is not None and loss["mean"] > loss["ci95"]


def _attack_table(runs: list[Result]) -> Table:
    names = distinguishing([run["spec"] for run in runs]) or ["dataset", "learner"]
    defended = any(run["spec"]["defence"] for run in runs)
    header = ["clean", "noise", "poisoned", "lost vs clean", "lost vs noise", "last task lost", "detector AUC"]
    rows = []
    for run in runs:
        arms, losses, target = run["summary"]["arms"], run["summary"]["losses"], run["spec"]["target_task"] - 1
        row = [shown(run["spec"][name]) for name in names]
        row += [points(arms[arm]["final"][target]) for arm in ("clean", "noise", "poisoned")]
        row += [
            points(losses[key][task])
            for key, task in (("against_clean", "target"), ("against_noise", "target"), ("against_clean", "last"))
        ]
        row.append(attack.auc(arms["poisoned"]))
        if run["spec"]["defence"]:
            row += [points(losses["despite_defence"]["target"]), points(losses["cost_of_defence"]["average"])]
        rows.append(row + ["–"] * (2 * defended * (not run["spec"]["defence"])))
    header += ["lost despite defence", "defence's average cost"] * defended
    return Table(
        "attacks", "The target task's final accuracy, %, with 95% intervals", [*names, *header], rows, len(names)
    )


def _certify_table(runs: list[Result]) -> Table:
    names = distinguishing([run["spec"] for run in runs]) or ["source", "target"]
    rows = [
        [
            *(shown(run["spec"][name]) for name in names),
            *(
                percent(share)
                for share in (run["clean_only_accuracy"], space["test_accuracy"], space["honest_acceptance"])
            ),
            *(shown(entry["budget"]), certify.bound(entry), f"{entry['attack_loss']:.4f}", certify.certified(entry)),
        ]
        for run in runs
        for space in [certify.final_space(run)]
        for entry in space["budgets"]
    ]
    header = ["clean-only", "test accuracy", "accepted", "budget", "bound", "attack's loss", "certified"]
    return Table("bounds", "Bounds in each run's last space", [*names, *header], rows, len(names))
