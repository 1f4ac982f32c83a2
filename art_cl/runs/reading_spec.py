"""How users' files are to be read, in every command that takes some."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from art_cl.components.values import Listed, Real, Word
from art_cl.data.catalogue import check_known
from art_cl.errors import InputError
from art_cl.runs.settings import Count, Idle, Spec, setting

_READ_FROM = {
    "label_column": ("tables",),
    "columns": ("tables",),
    "encoding": ("tables",),
    "channels": ("arrays",),
    "image_size": ("images",),
    "input_range": ("tables", "arrays", "images"),
}


@dataclass(frozen=True, kw_only=True)
class ReadingSpec(Spec):
    label_column: str | None = setting(None, "The label column of a table.  [default: label]", "HEADING")
    columns: Annotated[tuple[str, ...], Listed] = setting((), "Its feature columns.  [default: the others]", "A,B,...")
    encoding: str | None = setting(None, "Its encoding.  [default: UTF-8 if valid, else Windows-1252]", "NAME")
    channels: Annotated[Literal["first", "last"] | None, Word] = setting(
        None, "first or last, where your arrays' shape does not tell.", "NAME"
    )
    image_size: Count | None = setting(None, "Resize image files to this square.  [default: their commonest size]")

    @property
    def reading(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _READ_FROM if hasattr(self, name)}

    def _idle_reading(self, kind: str, name: str, built_in: Collection[str]) -> Idle:
        from art_cl.data.readers.folders import find_layout

        check_known(kind, name, built_in)
        if name in built_in:
            return dict.fromkeys(self.reading, f"on the built-in {name}")
        content = find_layout(Path(name)).kind
        return {key: f"on {name}, which holds {content}" for key in self.reading if content not in _READ_FROM[key]}


@dataclass(frozen=True, kw_only=True)
class ScaledReadingSpec(ReadingSpec):
    """For commands in which eps moves the rows, and so needs a scale."""

    input_range: Annotated[tuple[Real, ...], Listed] = setting(
        (), "The values in your files that 0 and 1 stand for.", "LOW,HIGH"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input_range and not (len(self.input_range) == 2 and self.input_range[0] < self.input_range[1]):
            raise InputError("--input-range must be two numbers, the lower one first.")
