"""A spec holds a command's settings. Each field has its type and help text, and is a flag and a study file's key."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from art_cl.components.values import Listed, Number, Real, Word, explained
from art_cl.errors import InputError

MAX_JOBS = 4096


def _check_range(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if numbers and not (len(numbers) == 2 and numbers[0] < numbers[1]):
        raise ValueError("should be two numbers with the lower one first")
    return numbers


Count = Annotated[int, Field(ge=1), Number]
Seed = Annotated[int, Field(ge=0), Number]
Seeds = Annotated[int, Field(ge=1, le=10_000), Number]
Positive = Annotated[float, Field(gt=0), Number]
NonNegative = Annotated[float, Field(ge=0), Number]
Share = Annotated[float, Field(gt=0, le=1), Number]
Range = Annotated[tuple[Real, ...], Listed, AfterValidator(_check_range)]
Device = Annotated[str, Word]
PathAsText = BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
Place = Annotated[str, PathAsText]
Places = Annotated[
    tuple[Place, ...], BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
]
Unused = Mapping[str, str]
"""The settings that would change nothing in a run, each with the reason."""


def setting(default: Any, text: str, metavar: str | None = None) -> Any:
    return Field(default, description=text, json_schema_extra={"metavar": metavar})


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


class Spec(BaseModel):
    """Values are checked on creation, and may be written as on the command line. None stands for a preset.

    `section` is the title under which the help lists a class's own settings.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )
    section: ClassVar[str] = "Options"

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            name = str((*error.errors()[0]["loc"], "")[0])
            raise explained(error, flag(name), settings.get(name)) from None

    @classmethod
    def listed(cls) -> dict[str, FieldInfo]:
        """The settings: a command's own first, then those that it shares with others.

        :return: each one's default and help text, by name.
        """
        names = (name for kind in cls.__mro__ for name in inspect.get_annotations(kind))
        return {name: cls.model_fields[name] for name in names if name in cls.model_fields}

    @property
    def values(self) -> dict[str, Any]:
        """Every setting, by name."""
        return {name: getattr(self, name) for name in self.listed()}

    def replace(self, **changes: Any) -> Self:
        """Another spec, which is checked in turn.

        :param changes: the settings that differ.
        :return: the copy.
        """
        return type(self)(**self.values | changes)

    def unused(self) -> Unused:
        """Find the settings that would change nothing in this run.

        :return: the reason, by name.
        """
        return {}

    def _resolve(self, name: str, value: Any) -> None:
        """For a value that depends on other settings."""
        vars(self)[name] = value


AnySpec = TypeVar("AnySpec", bound=Spec)


def without_unused(specs: Sequence[AnySpec], names: Collection[str] | None = None) -> list[AnySpec]:
    """Each spec without the settings that it cannot use. One of `names` that no spec can use is an error."""
    unused, defaults = [spec.unused() for spec in specs], []
    used = {name for spec, own in zip(specs, unused, strict=True) for name in spec.values if name not in own}
    for spec, own in zip(specs, unused, strict=True):
        defaults.append({name: field.default for name, field in spec.listed().items() if name in own})
        for name, default in defaults[-1].items():
            if getattr(spec, name) != default and name not in used and (names is None or name in names):
                raise InputError(f"{flag(name)} has no effect {own[name]}; leave it out.")
    return [spec.replace(**own) for spec, own in zip(specs, defaults, strict=True)]


def named_among(known: Collection[str]) -> AfterValidator:
    """A built-in data set's name in any case, unless a file has that very name."""
    return AfterValidator(
        lambda given: given.strip().lower() if given.strip().lower() in known and not Path(given).exists() else given
    )
