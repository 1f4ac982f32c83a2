"""The result of `update`."""

from collections.abc import Iterator

from art_cl.runs.results import Figures, scalars
from art_cl.runs.verdict_result import VerdictSchema


class UpdateSchema(VerdictSchema):
    """A row of its table is one update so far, and one set that it was measured on."""

    tasks: list[Figures]
    history: list[Figures]
    repair: Figures | None = None
    votes: bool = False

    def figures(self) -> Iterator[Figures]:
        for number, entry in enumerate(self.history, 1):
            yield from ({"update": number, **scalars(entry), **scalars(task)} for task in entry["tasks"])
