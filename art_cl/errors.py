"""The errors whose message is a whole explanation, and the checks on settings that raise them."""

import math
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real

_MEANT = {"epochs": "; write nb_epochs", **dict.fromkeys(("lr", "learning_rate"), "; set the optimizer's rate")}


class InputError(ValueError):
    """A setting, array or file that cannot be used."""


class RunError(RuntimeError):
    """Work that began on valid input and could not finish."""


class WriteError(RunError, OSError):
    """A file that the system would not write."""


def check_name(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise unknown_name(kind, name, known)


def unknown_name(kind: str, name: str, known: Collection[str]) -> InputError:
    close = get_close_matches(str(name), known, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return InputError(f"Unknown {kind} {name!r}{hint}; the known ones are {', '.join(known)}.")


def check_installed(library: str, needed_by: str, extra: str) -> None:
    if not find_spec(library):
        raise InputError(f"{needed_by} needs {library}; install art-cl with its {extra} extra.")


def check_no_keywords(method: str, given: Mapping[str, object]) -> None:
    """ART's signatures end in `**kwargs`, in which a misspelt setting would vanish. Its trainers pass on None."""
    for name in (name for name, value in given.items() if value is not None):
        raise InputError(f"{method} has no argument {name!r}{_MEANT.get(name, '')}.")


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def check_number(name: str, value: object, *, zero: bool = False, most: float = math.inf) -> None:
    """Require a finite number in (0, most], or in [0, most] with `zero`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and 0 <= number <= most and (zero or number > 0)):
        span = ("at least 0" if zero else "above 0") + ("" if most == math.inf else f" and at most {most:g}")
        raise InputError(f"{name} must be a number {span}, not {value!r}.")
