"""Settings as people type them, to their types. Flags, study files and parts' settings all come through here."""

import ast
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from art_cl.errors import InputError, unknown_name

_WORDS = {"true": True, "false": False, "none": None}


def literal(text: str) -> Any:
    """What a text stands for if it is a number, a fraction such as 8/255, a list or a truth value; else the text."""
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.strip())
    with suppress(ValueError, ZeroDivisionError):
        numerator, _, denominator = text.partition("/")
        return float(Fraction(numerator) / Fraction(denominator))
    return _WORDS.get(text.strip().lower(), text)


def _number(value: Any) -> Any:
    value = literal(value) if isinstance(value, str) else value
    return str(value) if isinstance(value, bool) else value  # pydantic would take True for 1


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


Number = BeforeValidator(_number)
Listed = BeforeValidator(_listed)
Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Real = Annotated[float, Number]


def coerced(kind: Any, value: Any, name: str) -> Any:
    """`value` as that type, or an error that calls it `name`."""
    try:
        return _adapter(kind).validate_python((value,))[0]
    except ValidationError as error:
        raise explained(error, name, value) from None


def explained(error: ValidationError, name: str, value: Any) -> InputError:
    """The first fault, in one sentence."""
    first = error.errors()[0]
    faults = [fault for fault in error.errors() if fault["loc"][:1] == first["loc"][:1]]
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        return cause
    if first["type"] == "extra_forbidden":
        return InputError(f"There is no setting {name}.")
    if all(fault["type"] == "literal_error" for fault in faults):
        return unknown_name(name, value, literal(f"[{first['ctx']['expected'].replace(' or ', ', ')}]"))
    wanted = "be a whole number" if first["type"].startswith("int_") else first["msg"].rpartition("should ")[2]
    return InputError(f"{name} must {wanted.split(',')[0]}, not {value!r}.")


@cache
def _adapter(kind: Any) -> TypeAdapter:
    """Of a tuple of one, since pydantic takes no configuration for a bare dataclass."""
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
