"""Files to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from art_cl.data.encoding import TableEncoder
from art_cl.data.split import Split

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
}


@dataclass(frozen=True)
class Reading:
    """What users may say about how to read their files, and what a run needs of them.

    :param slice: the columns to keep as metadata.
    :param encoder: for a table's categories and gaps: an earlier table's, True to fit one, or False to refuse them.
    """

    label_column: str | None = None
    columns: Sequence[str] = ()
    encoding: str | None = None
    channels: str | None = None
    image_size: int | None = None
    input_range: Sequence[float] | None = None
    slice: Sequence[str] = ()
    by_first_task: bool = False
    by_test_samples: bool = False
    encoder: TableEncoder | bool = False


RawTask = dict[str, Split]
"""By part: `train`, and perhaps `test` and `validation`."""


@dataclass
class Read:
    """`notes` say what was read and what was left out. `white` is the value of a white pixel, where files tell."""

    tasks: list[RawTask]
    notes: list[str] = field(default_factory=list)
    columns: tuple[str, ...] = ()
    encoder: TableEncoder | None = None
    white: int | None = None
    is_deep: bool = False  # all its image files have more than 8 bits


def some(names: Sequence[str], most: int = 8) -> str:
    listed = ", ".join(repr(name[:40]) for name in names[:most])
    return listed + (f" and {len(names) - most:,} more" if len(names) > most else "")
