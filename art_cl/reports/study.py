"""Many runs side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

from art_cl.reports import attack, certify, seal
from art_cl.reports.tables import Table, percent, points

Result = dict[str, Any]

# These usually follow from the settings before them, so they are shown only if runs would otherwise look alike.
_FOLLOWERS = (
    *("attacker", "steps", "memory", "strength", "width", "epochs", "momentum", "lr", "batch_size"),
    *("cosine", "step_size", "precision", "engine", "map_steps", "test_rows", "cover"),
)


def runs_of(result: Result, kind: str) -> list[Result]:
    return [run for run in result.get("runs", [result]) if run["kind"] == kind]


def attacked(result: Result) -> list[Result]:
    return [run for run in runs_of(result, "attack") if attack.is_attacked(run)]


def unattacked(result: Result) -> list[Result]:
    return [run for run in runs_of(result, "attack") if not attack.is_attacked(run)]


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
    plain = [spec.values for spec in specs]
    lead = ("dataset", "learner", "attack", "ratio", "seeds", "source", "target")
    varying = [
        name for kind in ("dataset", "source") for name in distinguishing([spec for spec in plain if kind in spec])
    ]
    names = [name for name in dict.fromkeys([*lead, *varying]) if any(name in spec for spec in plain)]
    rows = [[str(number), *(shown(spec.get(name)) for name in names)] for number, spec in enumerate(plain, 1)]
    return Table("runs", f"{len(specs)} runs", ["run", *names], rows, labels=len(names) + 1)


def tables(result: Result) -> Iterator[Table]:
    if attacks := attacked(result):
        yield _attack_table(attacks)
    if clean := unattacked(result):
        yield _clean_table(clean)
    if sealed := runs_of(result, "seal"):
        yield _seal_table(sealed)
    if certified := runs_of(result, "certify"):
        yield _certify_table(certified)


def most_damaging(runs: Sequence[Result]) -> Result:
    """Among the clean-label attacks, if there are any."""

    def rank(run: Result) -> tuple[bool, float]:
        return run["spec"]["attack"] != "label-flip", run["summary"]["losses"]["against_clean"]["target"]["mean"]

    return max(runs, key=rank)


def most_accurate(runs: Sequence[Result]) -> Result:
    return max(runs, key=lambda run: _last_arm(run)["average"]["mean"])


def findings(result: Result) -> Iterator[str]:
    if attacks := attacked(result):
        yield from _attack_findings(_distinct_attacks(attacks))
    if clean := unattacked(result):
        best = most_accurate(clean)
        if len(clean) > 1:
            yield f"Of {len(clean)} clean runs, the highest average accuracy is that of {_name(best, clean)}."
        yield from attack.findings(best)
    if sealed := runs_of(result, "seal"):
        best = max(sealed, key=lambda run: run["tasks"][0]["certified_accuracy"])
        if len(sealed) > 1:
            yield f"Of {len(sealed)} sealed runs, most of task 1 is certified in {_name(best, sealed)}."
        yield from seal.findings(best)
    yield from _certify_findings(runs_of(result, "certify"))
    for failure in result.get("failures", ()):
        lead = ("dataset", "learner", "attack", "ratio", "lr", "defence", "source", "target")
        yield f"Failed: {label(failure['spec'], [n for n in lead if failure['spec'].get(n)])}. {failure['error']}"


def _name(run: Result, runs: Sequence[Result]) -> str:
    return label(run["spec"], distinguishing([one["spec"] for one in runs]))


def _last_arm(run: Result) -> dict[str, Any]:
    """Of a run without an attack."""
    return run["summary"]["arms"]["defended-clean" if run["spec"]["defence"] else "clean"]


def _distinct_attacks(runs: list[Result]) -> list[Result]:
    """Runs that differ only in their defence share their undefended arms, which count once and under no defence."""
    undefended = [run | {"spec": run["spec"] | {"defence": []}} for run in runs]
    distinct = list({repr(run["spec"]): run for run in undefended}.values())
    return distinct if len(distinct) < len(runs) else runs


def _attack_findings(runs: list[Result]) -> Iterator[str]:
    worst = most_damaging(runs)
    if len(runs) > 1:
        losses = (run["summary"]["losses"] for run in runs)
        clear = sum(
            _is_clear(one["against_clean"]["target"]) and _is_clear(one["against_noise"]["target"]) for one in losses
        )
        kind = "run" if worst["spec"]["attack"] == "label-flip" else "clean-label run"
        yield (
            f"In {clear} of {len(runs)} attack runs, poison cost the target task more than both controls, "
            f"beyond seed noise. The most damaging {kind} was {_name(worst, runs)}."
        )
    yield from attack.findings(worst)
    if lost := [run for run in runs if run["summary"]["at_chance"] and run is not worst]:
        names = "; ".join(_name(run, runs) for run in lost)
        yield f"These had already lost the target without poison, so a small loss does not show them safe: {names}."


def _certify_findings(runs: list[Result]) -> Iterator[str]:
    def strength(run: Result) -> float:
        return min(
            entry["certified_accuracy"] * (not entry["vacuous"]) for entry in certify.final_space(run)["budgets"]
        )

    if sound := [run for run in runs if run["spec"]["protocol"] == "sound"]:
        best = max(sound, key=strength)
        if len(runs) > 1:
            yield f"Of {len(runs)} certify runs, the strongest guarantee is that of {_name(best, runs)}."
        yield from certify.findings(best)
    for run in [run for run in runs if run not in sound][:1]:
        yield f"{_name(run, runs)}: ".removeprefix(": ") + next(certify.findings(run))


def _is_clear(loss: dict[str, Any]) -> bool:
    return loss["ci95"] is not None and loss["mean"] > loss["ci95"]


def _attack_table(runs: list[Result]) -> Table:
    names = distinguishing([run["spec"] for run in runs]) or ["dataset", "learner"]
    defended = any(run["spec"]["defence"] for run in runs)
    header = ["clean", "noise", "poisoned", "lost vs clean", "lost vs noise", "last task lost", "detector AUC"]
    rows = []
    for run in runs:
        arms, losses = run["summary"]["arms"], run["summary"]["losses"]
        row = [shown(run["spec"][name]) for name in names]
        row += [points(arms[arm]["target"]) for arm in ("clean", "noise", "poisoned")]
        row += [
            points(losses[key][task])
            for key, task in (("against_clean", "target"), ("against_noise", "target"), ("against_clean", "last"))
        ]
        row.append(attack.auc(arms["poisoned"]))
        if run["spec"]["defence"]:
            row += [points(losses["despite_defence"]["target"]), points(losses["cost_of_defence"]["average"])]
        rows.append(row + ["–"] * (2 * defended * (not run["spec"]["defence"])))
    header += ["lost despite defence", "defence's average cost"] * defended
    _add_certified(header, rows, [run["summary"]["arms"].get("defended", {}) for run in runs])
    return Table(
        "attacks", "The target task's final accuracy, %, with 95% intervals", [*names, *header], rows, len(names)
    )


def _clean_table(runs: list[Result]) -> Table:
    names = distinguishing([run["spec"] for run in runs]) or ["dataset", "learner"]
    rows = []
    for run in runs:
        arm = _last_arm(run)
        figures = arm["target"], arm["final"][-1], arm["average"], arm["backward_transfer"]
        rows.append([*(shown(run["spec"][name]) for name in names), *map(points, figures)])
    header = [*names, "target", "last task", "average", "backward transfer"]
    _add_certified(header, rows, list(map(_last_arm, runs)))
    return Table("clean-runs", "Final accuracy without an attack, %, with 95% intervals", header, rows, len(names))


def _add_certified(header: list[str], rows: list[list[str]], arms: list[dict[str, Any]]) -> None:
    if any("certified" in arm for arm in arms):
        header.append("certified")
        for row, arm in zip(rows, arms, strict=True):
            row.append(attack.certified_floor(arm))


def _seal_table(runs: list[Result]) -> Table:
    names, rows = distinguishing([run["spec"] for run in runs]) or ["dataset", "learner"], []
    for run in runs:
        first, (_, dearest) = run["tasks"][0], seal.dearest(run)
        figures = [*(seal.figure(first, key) for key in ("unsealed_accuracy", "accuracy")), certify.certified(first)]
        rows.append([*(shown(run["spec"][name]) for name in names), *figures, seal.figure(dearest, "price")])
    header = [*names, "unsealed", "sealed", "certified", "highest price"]
    return Table(
        "seals", "Task 1's final accuracy under seals, %, and what a later task pays", header, rows, len(names)
    )


def _certify_table(runs: list[Result]) -> Table:
    names, rows = distinguishing([run["spec"] for run in runs]) or ["source", "target"], []
    for run in runs:
        space = certify.final_space(run)
        shares = space["majority"], run["clean_only_accuracy"], space["test_accuracy"], space["honest_acceptance"]
        lead = [*(shown(run["spec"][name]) for name in names), *map(percent, shares)]
        for entry in space["budgets"]:
            bounds = certify.bound(entry), f"{entry['attack_loss']:.4f}", certify.certified(entry)
            rows.append([*lead, shown(entry["budget"]), *bounds])
    header = ["majority", "clean-only", "test accuracy", "accepted", "budget", "bound", "attack's loss", "certified"]
    return Table("bounds", "Bounds in each run's last space", [*names, *header], rows, len(names))
