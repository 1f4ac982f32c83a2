"""How users' files are to be read, in every command that takes some."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from art_cl.components.values import Listed, Word
from art_cl.data.catalogue import check_known
from art_cl.data.readers.folders import find_layout, is_table
from art_cl.runs.specs.base import Count, Range, Spec, Unused, setting

_READ_FROM = {
    "label_column": ("tables",),
    "columns": ("tables",),
    "encoding": ("tables",),
    "channels": ("arrays",),
    "image_size": ("images",),
    "input_range": ("tables", "arrays", "images"),
    "slice": ("tables", "arrays", "images"),
}


class ReadingSpec(Spec):
    section: ClassVar[str] = "Reading your files"

    label_column: str | None = setting(None, "The label column of a table.  [default: label]", "HEADING")
    columns: Annotated[tuple[str, ...], Listed] = setting(
        (), "Feature columns of a table.  [default: the others]", "A,B,..."
    )
    encoding: str | None = setting(
        None, "Text encoding of a table.  [default: UTF-8 if valid, else Windows-1252]", "NAME"
    )
    channels: Annotated[Literal["first", "last"] | None, Word] = setting(
        None, "Axis of the colour channels, first or last, if an array's shape does not tell.", "NAME"
    )
    image_size: Count | None = setting(None, "Resize image files to this square.  [default: their commonest size]")

    @property
    def reading(self) -> dict[str, Any]:
        """The settings that readers take."""
        return {name: getattr(self, name) for name in _READ_FROM if hasattr(self, name)}

    def _unused_reading(self, kind: str, name: str, built_in: Collection[str], needs_training: bool = True) -> Unused:
        check_known(kind, name, built_in)
        if name in built_in:
            return dict.fromkeys(self.reading, f"on the built-in {name}")
        layout = find_layout(Path(name), needs_training)
        content, has_columns = (
            layout.kind,
            all(is_table(file) for task in layout.tasks.values() for file in task.values()),
        )
        unused = {key for key in self.reading if content not in _READ_FROM[key]} - {"label_column" * has_columns}
        return {key: f"on {name}, which holds {content}" for key in self.reading if key in unused}


class ScaledReadingSpec(ReadingSpec):
    """For commands in which eps moves the samples, and so needs a scale."""

    input_range: Range = setting((), "Values in your files that 0 and 1 stand for, on the scale of eps.", "LOW,HIGH")
