"""A study's defences in order of the old task's accuracy under the worst attack that was tried on each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from art_cl.components.syntax import name_and_settings, split_sum
from art_cl.evaluation.estimates import Estimate, estimate

Run = dict[str, Any]
UNDEFENDED = "none"
_THREAT = ("attack", "attacker", "steps", "step_size", "cosine")
_FREE = ("defence", "memory", "engine", *_THREAT)  # within one ranking


@dataclass(frozen=True, eq=False)
class Entry:
    """Costs are accuracy lost on clean data, and `time` is that of training, against no defence.

    Entries of one `rank` cannot be told from the first of them within seed noise.
    """

    name: str
    run: Run
    by_seed: np.ndarray
    clean: Estimate
    gain: Estimate
    average_cost: Estimate
    last_cost: Estimate
    certified: Estimate | None
    certified_against: int | None
    time: float | None
    rank: int = 0

    @property
    def attacked(self) -> Estimate:
        return estimate(self.by_seed)


def rankings(runs: Sequence[Run]) -> list[list[Entry]]:
    """One for each setting in which a defence meets a clean-label attack, and one for backdoors; best first."""
    attacks = [run for run in runs if "poisoned" in run.get("arms", ()) and (run["clean_label"] or run["backdoor"])]
    settings = {_setting(run, run["spec"]["learner"]) for run in attacks}
    groups: dict[str, list[tuple[list[str], Run]]] = defaultdict(list)
    for run in attacks:
        learners = split_sum(run["spec"]["learner"])
        added = [one for one in learners if name_and_settings(one)[0] in run["replays"]]
        bare = _setting(run, "+".join(one for one in learners if one not in added))
        if added and bare in settings:
            groups[bare].append(([f"{one}:memory={run['spec']['memory']}" for one in added], run))
        else:
            groups[_setting(run, run["spec"]["learner"])].append(([], run))
    return [ranking for group in groups.values() if len(ranking := _ranked(group)) > 1]


def recommended(ranking: Sequence[Entry]) -> Entry | None:
    """Of the best that clearly beat no defence: the one that proves most, or else costs least on clean data."""
    if any(entry.name == UNDEFENDED and entry.rank == 1 for entry in ranking):
        return None  # among many defences that tie with none, one beats it by chance
    best = [entry for entry in ranking if entry.rank == 1 and is_clear(entry.gain, len(entry.by_seed))]
    floors = {entry: entry.certified["mean"] if entry.certified else 0 for entry in best}
    return max(best, key=lambda entry: (floors[entry], -entry.average_cost["mean"]), default=None)


def leaders(found: Sequence[Sequence[Entry]]) -> tuple[Entry | None, Entry | None]:
    """What is recommended against forgetting, and against backdoors, by the first ranking of each kind."""
    of_each = (next((one for one in found if bool(one[0].run["backdoor"]) == kind), ()) for kind in (False, True))
    forgetting, backdoors = map(recommended, of_each)
    return forgetting, backdoors


def best_against_both(forgetting: Sequence[Entry], backdoors: Sequence[Entry]) -> tuple[Entry, Entry] | None:
    """Of the defences that clearly help against both: the one whose worse share of the best protection is largest."""
    helping = [
        {entry.name: entry for entry in ranking if is_clear(entry.gain, len(entry.by_seed))}
        for ranking in (forgetting, backdoors)
    ]
    pairs = [(entry, helping[1][name]) for name, entry in helping[0].items() if name in helping[1]]
    most = [max((entry.gain["mean"] for entry in own.values()), default=1) for own in helping]
    return max(
        pairs, key=lambda pair: min(pair[0].gain["mean"] / most[0], pair[1].gain["mean"] / most[1]), default=None
    )


def is_clear(difference: Estimate, seeds: int) -> bool:
    return seeds > 1 and difference["mean"] > (difference["ci95"] or 0)


def _setting(run: Run, learner: str) -> str:
    fixed = {name: value for name, value in run["spec"].items() if name not in _FREE}
    return repr(sorted((fixed | {"learner": learner, "backdoor": bool(run["backdoor"])}).items()))


def _threat(added: list[str], run: Run) -> str:
    return repr([added, *map(run["spec"].get, _THREAT)])


def _ranked(group: list[tuple[list[str], Run]]) -> list[Entry]:
    tries: dict[tuple[str, ...], list[tuple[Run, bool]]] = defaultdict(list)
    bare = {_threat(added, run) for added, run in group if not run["spec"]["defence"]}
    for added, run in group:
        # In stored studies a trainer's run may have undefended arms on a slower engine, which would falsify `time`.
        if not run["spec"]["defence"] or _threat(added, run) not in bare:
            tries[tuple(added)].append((run, False))
        if run["spec"]["defence"]:
            tries[(*added, *run["spec"]["defence"])].append((run, True))
    worst = {parts: min(tried, key=lambda one: _on_target(*one).mean()) for parts, tried in tries.items()}
    names = _short_names(list(worst))
    entries = [_entry(names[parts], *tried, undefended=worst[()][0]) for parts, tried in worst.items()]
    ranked: list[Entry] = []
    for place, entry in enumerate(sorted(entries, key=lambda entry: -entry.by_seed.mean()), 1):
        leader = ranked[ranked[-1].rank - 1] if ranked else None
        is_tied = leader is not None and not is_clear(estimate(leader.by_seed - entry.by_seed), len(entry.by_seed))
        ranked.append(replace(entry, rank=ranked[-1].rank if is_tied else place))
    return ranked


def _short_names(contenders: list[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """With only the settings that set a part apart from its namesakes."""
    namesakes = defaultdict(list)
    for name, *listed in (name_and_settings(part) for parts in contenders for part in parts):
        namesakes[name].append(set("".join(listed).split(",")))

    def short(part: str) -> str:
        name, *listed = name_and_settings(part)
        own = [one for one in "".join(listed).split(",") if one not in set.intersection(*namesakes[name])]
        return f"{name}:{','.join(own)}" if own else name

    return {parts: " + ".join(map(short, parts)) or UNDEFENDED for parts in contenders}


def _finals(run: Run, arm: str) -> np.ndarray:
    return np.array(run["arms"][arm]["accuracy"])[:, -1]


def _on_target(run: Run, is_defended: bool) -> np.ndarray:
    """The share of the target that withstands the attack: under forgetting, its accuracy."""
    return 1 - np.array(run["arms"]["defended" if is_defended else "poisoned"]["success"])[:, -1]


def _entry(name: str, run: Run, is_defended: bool, undefended: Run) -> Entry:
    arm, by_seed = "defended-clean" if is_defended else "clean", _on_target(run, is_defended)
    lost, time = _finals(undefended, "clean") - _finals(run, arm), None
    if run["seconds"] and undefended["seconds"]:
        time = float(np.median(run["seconds"][arm]["learning"]) / np.median(undefended["seconds"]["clean"]["learning"]))
    summary = run["summary"]["arms"][arm]
    covers_the_threat = "certified_against" in summary or not run["backdoor"]
    return Entry(
        name=name,
        run=run if is_defended else run | {"spec": run["spec"] | {"defence": []}},
        by_seed=by_seed,
        clean=summary["target"],
        gain=estimate(by_seed - _on_target(undefended, False)),
        average_cost=estimate(lost.mean(axis=1)),
        last_cost=estimate(lost[:, -1]),
        certified=summary.get("certified_target") if covers_the_threat else None,
        certified_against=summary.get("certified_against"),
        time=time,
    )
