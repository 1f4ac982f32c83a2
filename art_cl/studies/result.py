"""The result of a study."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from art_cl.runs.results import Figures, Result, Schema


def _run(content: Figures) -> Result:
    exhibits = content.get("exhibits", [])  # the first release had one key there
    return Result.of(content, exhibits=[exhibits] if isinstance(exhibits, str) else exhibits)


class StudySchema(Schema):
    runs: list[Annotated[Any, BeforeValidator(_run)]]
    failures: list[Figures] = Field(default_factory=list)
    skipped: dict[str, str] = Field(default_factory=dict)

    def rows(self) -> Iterator[Figures]:
        return ({"run": number, **row} for number, run in enumerate(self.runs, 1) for row in run.rows())
