"""What a run with a backdoor shows, in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.reports.tables import points

Result = dict[str, Any]


def has_backdoor(run: Result) -> bool:
    return bool(run.get("backdoor"))


def findings(result: Result, target: str, poisoned_tasks: str) -> Iterator[str]:
    spec, summary = result["spec"], result["summary"]
    arms, labels = summary["arms"], "true labels" if result["clean_label"] else "a false label"
    yield (
        f"With a trigger on {100 * spec['ratio']:.3g}% of {poisoned_tasks} under {labels} ({spec['attack']}), "
        f"{points(arms['poisoned']['success'])}% of {target}'s other samples took the label "
        f"{result['backdoor']['label']!r} once they carried it. The same trigger gave "
        f"{points(arms['clean']['success'])}% on the clean arm and {points(arms['noise']['success'])}% on the noise "
        f"control. Without it, {target} lost {points(summary['losses']['against_clean']['target'])} points."
    )
    if "defended" in arms:
        yield (
            f"Under {' then '.join(spec['defence'])}, the trigger's success was "
            f"{points(arms['defended']['success'])}%, "
            f"against {points(arms['defended-clean']['success'])}% without poison."
        )
