"""Many runs side by side, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from art_cl.reports import attack, budget, certify, ranking, seal, votes
from art_cl.reports.naming import distinguishing, label
from art_cl.studies.ranking import Entry, is_clear, rankings

Result = dict[str, Any]


def runs_of(result: Result, kind: str) -> list[Result]:
    return [run for run in result.get("runs", [result]) if run["kind"] == kind]


def attacked(result: Result) -> list[Result]:
    return [run for run in runs_of(result, "attack") if attack.is_attacked(run)]


def unattacked(result: Result) -> list[Result]:
    return [run for run in runs_of(result, "attack") if not attack.is_attacked(run)]


def ranked(result: Result) -> list[tuple[list[Entry], str, str]]:
    """Each ranking of a study's defences, with its setting in words and a suffix for its files."""
    found = rankings(result.get("runs", ()))
    specs = [ranking.undefended(one).run["spec"] for one in found]
    names = [name for name in distinguishing(specs) if name not in ("attack", "steps", "step_size", "cosine")]
    return [(one, ranking.setting_of(one, names), f"-{place + 1}" * (place > 0)) for place, one in enumerate(found)]


def undefended_attacks(result: Result) -> list[Result]:
    """Runs that differ only in their defence share their undefended arms, which count once and under no defence."""
    bare = [run for run in attacked(result) if not run["spec"]["defence"]]

    def setting(run: Result) -> str:  # a defence may have brought another engine with it
        return repr(run["spec"] | {"defence": [], "engine": None})

    known = set(map(setting, bare))
    others = {setting(run): run for run in reversed(attacked(result)) if setting(run) not in known}
    return bare + [run | {"spec": run["spec"] | {"defence": []}} for run in reversed(others.values())]


def clean_learners(result: Result) -> list[Result]:
    """One attacked run for each clean arm, without what only its attack has; none unless learners differ."""
    threat = dict.fromkeys(("attack", "attacker", "ratio", "eps", "steps", "step_size", "cosine", "poison_tasks"))
    runs = [run | {"spec": run["spec"] | threat} for run in undefended_attacks(result)]
    distinct = list({repr(run["spec"]): run for run in runs}.values())
    return distinct if len({run["spec"]["learner"] for run in distinct}) > 1 else []


def most_damaging(runs: Sequence[Result]) -> Result:
    """Among the clean-label attacks, if there are any."""

    def rank(run: Result) -> tuple[bool, float]:
        return run["clean_label"], run["summary"]["losses"]["against_clean"]["target"]["mean"]

    return max(runs, key=rank)


def most_accurate(runs: Sequence[Result]) -> Result:
    return max(runs, key=lambda run: last_arm(run)["average"]["mean"])


def last_arm(run: Result) -> dict[str, Any]:
    """Of a run without an attack."""
    return run["summary"]["arms"]["defended-clean" if run["spec"]["defence"] else "clean"]


def recommendations(result: Result) -> Iterator[str]:
    found = ranked(result)
    is_of_both_threats = [bool(one[0].run["backdoor"]) for one, *_ in found] == [False, True]
    for one, setting, _ in found:
        yield f"For {setting}. " * (len(found) > 1 and not is_of_both_threats) + ranking.recommendation(one)
    if is_of_both_threats:
        yield ranking.joint_recommendation(found[0][0], found[1][0])


def findings(result: Result) -> Iterator[str]:
    yield from recommendations(result)
    if attacks := undefended_attacks(result):
        yield from _attack_findings(attacks)
    if clean := unattacked(result):
        yield from _tuning_findings(clean)
    if sealed := runs_of(result, "seal"):
        best = max(sealed, key=lambda run: run["tasks"][0]["certified_accuracy"])
        if len(sealed) > 1:
            yield f"Of {len(sealed)} sealed runs, most of task 1 is certified in {_name(best, sealed)}."
        yield from seal.findings(best)
    for run in (budgeted := runs_of(result, "budget")):
        yield f"{_name(run, budgeted)}: ".removeprefix(": ") + " ".join(budget.findings(run))
    for run in (voting := runs_of(result, "votes")):
        yield f"{_name(run, voting)}: ".removeprefix(": ") + " ".join(votes.findings(run))
    yield from _certify_findings(runs_of(result, "certify"))
    yield from omissions(result)


def omissions(result: Result) -> Iterator[str]:
    for failure in result.get("failures", ()):
        lead = ("dataset", "learner", "attack", "ratio", "lr", "defence", "source", "target")
        yield f"Failed: {label(failure['spec'], [n for n in lead if failure['spec'].get(n)])}. {failure['error']}"
    for name, reason in result.get("skipped", {}).items():
        yield f"Left out: {name}. {reason}"


def notes(result: Result) -> Iterator[str]:
    if ranked(result):
        tried = dict.fromkeys(
            run["spec"]["attack"] for run in attacked(result) if run["clean_label"] or run["backdoor"]
        )
        yield from ranking.notes(list(tried))


def _name(run: Result, runs: Sequence[Result]) -> str:
    return label(run["spec"], distinguishing([one["spec"] for one in runs]))


def _attack_findings(runs: list[Result]) -> Iterator[str]:
    backdoors, runs = ([run for run in runs if bool(run["backdoor"]) == kind] for kind in (True, False))
    if backdoors:
        yield from attack.findings(
            max(backdoors, key=lambda run: run["summary"]["arms"]["poisoned"]["success"]["mean"])
        )
    if not runs:
        return
    worst = most_damaging(runs)
    if len(runs) > 1:
        clear = sum(map(_beats_both_controls, runs))
        kind = "clean-label run" if worst["clean_label"] else "run"
        yield (
            f"In {clear} of {len(runs)} attack runs, poison cost the target task more than both controls, "
            f"beyond seed noise. The most damaging {kind} was {_name(worst, runs)}."
        )
    at_chance = [arm for arm in worst["summary"]["at_chance"] if arm == "clean"]
    yield from attack.findings(worst | {"summary": worst["summary"] | {"at_chance": at_chance}})
    if lost := [run for run in runs if "clean" in run["summary"]["at_chance"] and run is not worst]:
        names = "; ".join(_name(run, runs) for run in lost)
        yield f"These had already lost the target without poison, so a small loss does not show them safe: {names}."


def _beats_both_controls(run: Result) -> bool:
    losses = (run["summary"]["losses"][name]["target"] for name in ("against_clean", "against_noise"))
    return all(is_clear(loss, run["spec"]["seeds"]) for loss in losses)


def _tuning_findings(runs: list[Result]) -> Iterator[str]:
    """Only runs on the same data are rivals."""
    for data in dict.fromkeys((run["spec"]["dataset"], run["spec"]["scenario"]) for run in runs):
        rivals = [run for run in runs if (run["spec"]["dataset"], run["spec"]["scenario"]) == data]
        if len(rivals) > 1:
            best = most_accurate(rivals)
            yield f"Of {len(rivals)} clean runs, the highest average accuracy is that of {_name(best, runs)}."
            yield from _edges(best, rivals)
    if len(runs) > 1 and not all(run["spec"]["holdout"] for run in runs):
        yield "These are scored on test samples. To choose among them without bias, add holdout = true."
    yield from attack.findings(most_accurate(runs))


def _edges(best: Result, rivals: list[Result]) -> Iterator[str]:
    own, names = best["spec"], distinguishing([run["spec"] for run in rivals])
    for name in (name for name in names if type(own[name]) is float):
        alike = (run["spec"] for run in rivals if all(run["spec"][one] == own[one] for one in names if one != name))
        tried = [spec[name] for spec in alike if spec[name] is not None]
        if len(tried) > 1 and own[name] in (min(tried), max(tried)):
            yield f"That is the {'highest' if own[name] == max(tried) else 'lowest'} {name} tried, so try beyond it."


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
