"""What an update must keep, in every command that gives a verdict."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from art_cl.components.values import Number
from art_cl.runs.specs.base import Spec, setting

Points = Annotated[float, Field(gt=0, lt=100), Number]


def _names(given: Any) -> list[str]:
    return [str(name).strip() for name in (given if isinstance(given, list | tuple) else [given])]


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class VerdictSpec(Spec):
    section: ClassVar[str] = "The verdict"

    tolerance: Points = setting(2.0, "Points of accuracy that the old task may lose.")
    group_tolerance: Points = setting(10.0, "Reject if a class or slice is shown to lose more points than this.")
    slice: Names = setting((), "Repeatable: test each value of this column, or of metadata.csv's.", "COLUMN")
    protect: Names = setting(
        (), "Repeatable: reject unless this group is shown to be within the group tolerance.", "CLASS|COLUMN=VALUE"
    )
