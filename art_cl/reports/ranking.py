"""A ranking of defences in a table and in words."""

from collections.abc import Iterator, Sequence

from art_cl.reports.attack import target_of
from art_cl.reports.naming import label
from art_cl.reports.tables import Table, points
from art_cl.studies.ranking import UNDEFENDED, Entry, best_against_both, recommended

Ranking = Sequence[Entry]


def setting_of(ranking: Ranking, names: Sequence[str]) -> str:
    """`names` are the settings in which this ranking differs from others."""
    spec = undefended(ranking).run["spec"]
    return label(spec, list(dict.fromkeys(["dataset", "learner", "ratio", "eps", *names, "seeds"])))


def undefended(ranking: Ranking) -> Entry:
    return next(entry for entry in ranking if entry.name == UNDEFENDED)


def measure(ranking: Ranking) -> str:
    run = ranking[0].run
    return (
        f"the share of {target_of(run)} that withstands a trigger"
        if run["backdoor"]
        else f"the accuracy of {target_of(run)}"
    )


def table(ranking: Ranking, setting: str, name: str) -> Table:
    ranks = [entry.rank for entry in ranking]
    rows = [
        [
            "=" * (ranks.count(entry.rank) > 1) + str(entry.rank),
            entry.name,
            _needs(entry),
            f"{100 * entry.clean['mean']:.1f}",
            points(entry.attacked),
            *(points(cost) if entry.name != UNDEFENDED else "–" for cost in (entry.average_cost, entry.last_cost)),
            f"{100 * entry.certified['mean']:.1f}" if entry.certified else "–",
            "?" if entry.time is None else f"{entry.time:.1f}×",
        ]
        for entry in ranking
    ]
    header = ["", "defence", "needs", "clean", "attacked", "cost, mean", "cost, last", "floor", "time"]
    title = f"Defences by {measure(ranking)} under their worst attack, %: {setting}"
    return Table(name, title, header, rows, labels=3, better={"attacked": "higher", "floor": "higher"})


def notes(attacks: Sequence[str]) -> Iterator[str]:
    yield (
        f"The attacks tried were {', '.join(attacks)}; only the floor, which is certified, holds against others. "
        "A vote's holds for as many poisoned samples; a seal's for any, but not for inputs that carry a trigger. "
        "= marks defences that seed noise cannot tell from the first of their rank. A cost is in points lost on clean "
        "data, by the mean task or the last; a negative one is a gain. Time is that of training, against no defence. "
        "Needs says whether old samples are kept, or trusted samples of each new task are required."
    )


def recommendation(ranking: Ranking) -> str:
    best, none = recommended(ranking), undefended(ranking)
    if none.run["backdoor"]:
        return _against_backdoors(best, none)
    target, noise = target_of(none.run), none.run["summary"]["arms"]["noise"]["target"]
    left = f"{points(none.attacked)}% (clean {100 * none.clean['mean']:.1f}%, noise {100 * noise['mean']:.1f}%)"
    if none.run["spec"]["seeds"] == 1:
        return f"One seed cannot tell these defences apart, so none is recommended; {ranking[0].name} came first."
    if best is None:
        return f"No defence tried clearly helps: without one, {target} ends at {left} under attack."
    words = f"Use {best.name}: under attack {target} ends at {points(best.attacked)}%, against {left} with no defence"
    if best.certified and best.certified_against:
        words += f", and {points(best.certified)}% is certified against any {best.certified_against:,} poisoned samples"
    elif best.certified:
        words += f", and {points(best.certified)}% is certified against any poison, though not for triggered inputs"
    cost = round(100 * best.last_cost["mean"], 1)
    words += f". On clean data the last task pays {f'{cost} points' if cost > 0 else 'nothing'}."
    if tied := [entry.name for entry in ranking if entry.rank == 1 and entry is not best]:
        words += f" Within seed noise it is tied with {', '.join(tied)}."
    return words


def joint_recommendation(forgetting: Ranking, backdoors: Ranking) -> str:
    if (best := best_against_both(forgetting, backdoors)) is None:
        return "No defence tried clearly helps against both forgetting and backdoors."
    kept, unturned = (f"{100 * entry.attacked['mean']:.1f}%" for entry in best)
    return f"Against both, use {best[0].name}: the old task keeps {kept}, and {unturned} of it withstands a trigger."


def _against_backdoors(best: Entry | None, none: Entry) -> str:
    def success(entry: Entry) -> str:
        return points(entry.attacked | {"mean": 1 - entry.attacked["mean"]}) + "%"

    if best is None:
        return f"No defence tried clearly helps against backdoors, of which the worst succeeds on {success(none)}."
    return f"Against backdoors {best.name} is best: it cuts the worst one from {success(none)} to {success(best)}."


def _needs(entry: Entry) -> str:
    if (needs := entry.run["needs"]) is None:
        return "?"
    wanted = {"old": needs["old_rows"], "trusted": needs["trusted_rows"] and entry.run["spec"]["defence"]}
    return ", ".join(name for name, is_needed in wanted.items() if is_needed) or "–"
