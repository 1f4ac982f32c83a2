"""A gate's verdict in tables and in words."""

from collections.abc import Iterator
from typing import Any

from art_cl.reports import verdict
from art_cl.reports.tables import Table, percent

Result = dict[str, Any]
_LISTED_CLASSES = 5


def tables(result: Result) -> Iterator[Table]:
    yield verdict.group_table(result)


def findings(result: Result) -> Iterator[str]:
    yield from verdict.headline(result)
    yield from verdict.gain(result)
    if added := result["new_classes"]:
        scores = [f"{one['name']!r} ({percent(one['after'])} of {one['samples']:,} samples)" for one in added]
        more = f" and {len(added) - _LISTED_CLASSES:,} more" * (len(added) > _LISTED_CLASSES)
        yield f"Only the updated model has {', '.join(scores[:_LISTED_CLASSES])}{more}; the verdict is on the others."


def notes(result: Result) -> Iterator[str]:
    if result["spec"]["looks"]:
        yield f"This is look {result['tasks'][0]['look']} at this test set; all looks together hold at 95%."
    yield from result["data"]["notes"]
