"""Spec fields that carry their own help text: each is a command's flag and a study file's key."""

from dataclasses import Field, field, fields
from types import UnionType
from typing import Any, get_args

from art_cl.data.catalogue import SEQUENCES, SOURCES


def setting(default: Any, text: str, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def value_type(spec_field: Field) -> Any:
    """The field's type, without the None that stands for a preset."""
    return get_args(spec_field.type)[0] if isinstance(spec_field.type, UnionType) else spec_field.type


def normalise(spec: Any) -> None:
    """Give equal requests equal specs: built-in names in lower case, and every number and list in its field's type."""
    for spec_field in fields(spec):
        value, kind = getattr(spec, spec_field.name), value_type(spec_field)
        if isinstance(value, str) and kind is str:
            metavar, lower = spec_field.metadata["metavar"], value.strip().lower()
            if metavar == "NAME" or (metavar == "NAME|PATH" and lower in (*SEQUENCES, *SOURCES, "none")):
                value = lower
        elif kind is float and type(value) is int:
            value = float(value)
        elif get_args(kind):
            value = tuple(value) if isinstance(value, list | tuple) else (value,)
        object.__setattr__(spec, spec_field.name, value)
