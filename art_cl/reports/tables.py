"""Tables of plain text, and their Markdown form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

Estimate = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """`name` is safe as a file name. The first `labels` columns hold words, the others figures.

    `better` says, by heading, whether a `higher` or a `lower` figure is, where the rows are rivals.
    """

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    better: Mapping[str, str] = field(default_factory=dict)

    def parts(self, width: int) -> list[Self]:
        """Tables of at most so many characters a line. Each has the labels, and as many of the figures as fit."""
        sizes = [2 + max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        room, groups = width - min(sum(sizes[: self.labels]), width // 2), [list[int]()]
        for column in range(self.labels, len(sizes)):
            if groups[-1] and sum(sizes[one] for one in (*groups[-1], column)) > room:
                groups.append([])
            groups[-1].append(column)

        def cut(line: Sequence[str], figures: list[int]) -> list[str]:
            return [*line[: self.labels], *(line[column] for column in figures)]

        return [
            replace(self, header=cut(self.header, own), rows=[cut(row, own) for row in self.rows]) for own in groups
        ]

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return "| " + " | ".join(map(as_markdown_text, cells)) + " |\n"

        rule = "|" + "---|" * self.labels + "--:|" * (len(self.header) - self.labels) + "\n"
        return line(self.header) + rule + "".join(map(line, self.rows))


def as_markdown_text(text: str) -> str:
    """A space of no width keeps a forge from linking a name after @, a number after #, or an address."""
    escaped = re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _one_line(text))
    return re.sub(r"@(?=\w)|#(?=\d)|:(?=//)|www(?=\.)", "\\g<0>\u200b", escaped)


def points(figure: Estimate) -> str:
    """A fraction in points of accuracy, with its 95% interval if there is one."""
    mean = f"{round(100 * (figure['mean'] or 0), 1) + 0.0:.1f}"
    return mean if (figure["ci95"] or 0) < 1e-12 else f"{mean} ± {100 * figure['ci95']:.1f}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
