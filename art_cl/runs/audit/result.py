"""The result of `audit`."""

from collections.abc import Iterator

from pydantic import Field

from art_cl.runs.results import Figures, scalars
from art_cl.runs.verdict_result import VerdictSchema


class AuditSchema(VerdictSchema):
    """`skipped` says why a part is missing. A row of its table is the model as asked, or under one remedy."""

    remedies: dict[str, Figures]
    skipped: dict[str, str] = Field(default_factory=dict)
    backdoor_exposure: Figures | None = None
    harmful: list[Figures]

    def figures(self) -> Iterator[Figures]:
        for remedy, figures in {"none": dict(self), **self.remedies}.items():
            yield {"remedy": remedy, **scalars(figures["old_accuracy"])}
