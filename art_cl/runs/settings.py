"""Spec fields that carry their own type and help text: each is a command's flag and a study file's key."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator
from pydantic import Field as Bounds

from art_cl.components.values import Number, Word, coerced
from art_cl.errors import InputError

MAX_JOBS = 4096
Count = Annotated[int, Bounds(ge=1), Number]
Seed = Annotated[int, Bounds(ge=0), Number]
Positive = Annotated[float, Bounds(gt=0), Number]
NonNegative = Annotated[float, Bounds(ge=0), Number]
Share = Annotated[float, Bounds(gt=0, le=1), Number]
Device = Annotated[str, Word]
Place = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]

Idle = Mapping[str, str]
"""The settings that would change nothing in a run, each with the reason."""


def setting(default: Any, text: str, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar})


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


@dataclass(frozen=True)
class Spec:
    """Values are checked on creation, and may be written as on the command line. None stands for a preset."""

    def __post_init__(self) -> None:
        for one in fields(self):
            self._set(one.name, coerced(one.type, getattr(self, one.name), flag(one.name)))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @classmethod
    def listed(cls) -> list[Field]:
        """A command's own settings first, then those that it shares with others."""
        by_name = {one.name: one for one in fields(cls)}
        names = dict.fromkeys(name for kind in cls.__mro__ for name in inspect.get_annotations(kind))
        return [by_name[name] for name in names if name in by_name]

    @property
    def values(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in self.listed()}

    @property
    def given(self) -> list[str]:
        return [one.name for one in self.listed() if getattr(self, one.name) != one.default]

    def idle(self) -> Idle:
        return {}

    def without(self, names: Collection[str]) -> Self:
        return replace(self, **{one.name: one.default for one in fields(self) if one.name in names})


AnySpec = TypeVar("AnySpec", bound=Spec)


def without_idle(specs: Sequence[AnySpec], names: Collection[str] | None = None) -> list[AnySpec]:
    """Each spec without the settings that it cannot use. One of `names` that no spec can use is an error."""
    idle = [spec.idle() for spec in specs]
    used = {name for spec, own in zip(specs, idle, strict=True) for name in spec.values if name not in own}
    for spec, own in zip(specs, idle, strict=True):
        for name in spec.given:
            if name not in used and (names is None or name in names):
                raise InputError(f"{flag(name)} has no effect {own[name]}; leave it out.")
    return [spec.without(own) for spec, own in zip(specs, idle, strict=True)]


def data_name(given: str, known: Collection[str]) -> str:
    """A built-in name in any case, unless a file has that very name."""
    lower = given.strip().lower()
    return lower if lower in known and not Path(given).exists() else given
