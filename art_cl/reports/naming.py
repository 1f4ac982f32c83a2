"""What sets the runs of a study apart, and what they share."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Spec = Mapping[str, Any]

# These usually follow from the settings before them, so they are shown only if runs would otherwise look alike.
_FOLLOWERS = (
    *("attacker", "steps", "memory", "strength", "width", "epochs", "momentum", "lr", "batch_size"),
    *("cosine", "step_size", "precision", "engine", "map_steps", "test_rows", "cover"),
)
_LEADING = ("dataset", "source", "target", "scenario", "model", "learner", "attack", "ratio", "eps", "seeds")
_NUMBER_SETTING = re.compile(r"(?<=[:,])(\w+)=(-?[\d.]+(?:e[-+]?\d+)?)(?=$|[,+])")


def distinguishing(specs: Sequence[Spec]) -> list[str]:
    """The settings needed to tell these runs apart."""

    def variety(names: Sequence[str]) -> int:
        return len({repr([spec.get(name) for name in names]) for spec in specs})

    present = dict.fromkeys(name for spec in specs for name in spec)
    chosen = [name for name in present if name not in _FOLLOWERS and variety([name]) > 1]
    for name in _FOLLOWERS:
        if variety([*chosen, name]) > variety(chosen):
            chosen.append(name)
    return chosen


def shared(specs: Sequence[Spec]) -> str:
    """The main settings that all these runs have in common."""
    first, unused = specs[0], ("attack", "ratio", "eps") if specs[0].get("attack") == "none" else ()
    constant = (name for name in _LEADING if all(spec.get(name) == first.get(name) for spec in specs))
    return label(first, [name for name in constant if first.get(name) not in (None, "domain") and name not in unused])


def with_numbers_apart(spec: Spec) -> dict[str, Any]:
    """With the numbers inside the names of parts, such as a seal's cover, as settings of their own."""
    flat = dict(spec)

    def take(found: re.Match[str]) -> str:
        name = found[1]
        while flat.get(name) is not None:
            name = f"part's {name}"
        flat[name] = float(found[2])
        return ""

    for kind in filter(spec.get, ("learner", "attack", "defence")):
        texts = spec[kind] if isinstance(spec[kind], list) else [spec[kind]]
        flat[kind] = " then ".join(
            re.sub(r"(?<=[:,]),+|[:,]+(?=$|\+)", "", _NUMBER_SETTING.sub(take, text)) for text in texts
        )
    return flat


def shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(shown, value)) or "none"
    return "–" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def label(spec: Spec, names: Sequence[str]) -> str:
    return ", ".join(
        shown(spec[n]) if isinstance(spec[n], str) else f"{n.replace('_', '-')} {shown(spec[n])}"
        for n in names
        if spec.get(n) is not None
    )


def run_names(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each run, what sets it apart from the others of its kind."""
    kinds = {run["kind"] for run in runs}
    names = {kind: distinguishing([run["spec"] for run in runs if run["kind"] == kind]) for kind in kinds}
    return [label(run["spec"], names[run["kind"]]) for run in runs]
