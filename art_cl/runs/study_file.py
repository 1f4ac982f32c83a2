"""A study's TOML file, to the specs of its runs."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from art_cl.data.catalogue import SEQUENCES, SOURCES, check_known
from art_cl.errors import InputError, check_name
from art_cl.files import read_text
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.settings import value_type

MAX_RUNS = 10_000
Spec = AttackSpec | CertifySpec
_KINDS: dict[str, type[Spec]] = {"attack": AttackSpec, "certify": CertifySpec}
_BUILT_IN = {"dataset": (*SEQUENCES,), "source": (*SOURCES,), "target": (*SOURCES, "none")}
_ONE_VALUE = ("budget", "columns", "input-range")  # these are lists by nature, so only a list of lists is an axis
_TYPE_NAMES = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}


def read_study(path: Path, overrides: Sequence[str] = ()) -> list[Spec]:
    """Every distinct run of the file. Each override is a line of TOML that applies to every table."""
    try:
        tables = tomllib.loads(read_text(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    specs: list[Spec] = []
    for kind, content in tables.items():
        check_name("table", kind.lower(), _KINDS)
        for table in content if isinstance(content, list) else [content]:
            if not isinstance(table, dict):
                raise InputError(f"{kind} must be a table: write [{kind}] on a line of its own, above its keys.")
            settings = _by_flag(table) | _by_flag(dict(map(_override, overrides)))
            specs += _grid(_KINDS[kind.lower()], settings, path.parent, MAX_RUNS - len(specs))
    if not specs:
        raise InputError(f"{path} lists no run; it needs an [attack] or a [certify] table.")
    return list(dict.fromkeys(specs))


def _override(line: str) -> tuple[str, Any]:
    key, _, text = line.partition("=")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()


def _by_flag(table: dict[str, Any]) -> dict[str, Any]:
    renamed = {key.lower().lstrip("-").replace("_", "-"): value for key, value in table.items()}
    if len(renamed) < len(table):
        raise InputError(f"Two of the keys {', '.join(table)} are spellings of one setting.")
    return renamed


def _grid(kind: type[Spec], settings: dict[str, Any], folder: Path, room: int) -> Iterator[Spec]:
    types = {field.name.replace("_", "-"): value_type(field) for field in fields(kind)}
    axes = {}
    for key, given in settings.items():
        check_name("key", key, types)
        is_axis = isinstance(given, list) and not (key in _ONE_VALUE and given and not isinstance(given[0], list))
        if given == []:
            raise InputError(f"The list for {key} is empty.")
        axes[key.replace("-", "_")] = [_value(key, one, types[key], folder) for one in (given if is_axis else [given])]
    if math.prod(map(len, axes.values())) > room:
        raise InputError(f"The study has more than {MAX_RUNS:,} runs; split it into several files.")
    for values in itertools.product(*axes.values()):
        yield kind(**dict(zip(axes, values, strict=True)))


def _value(key: str, given: Any, expected: Any, folder: Path) -> Any:
    if items := get_args(expected):
        listed = given if isinstance(given, list) else [given]
        if items[0] is float and isinstance(given, str):  # as the flag is typed: "0.01,0.03"
            listed = [_override(f"{key}={item}")[1] for item in given.split(",")]
        return tuple(_value(key, item, items[0], folder) for item in listed if item != "none")
    if expected is float and type(given) is int:
        return float(given)
    if type(given) is not expected:
        raise InputError(f"{key} must be {_TYPE_NAMES[expected]}, not {given!r}.")
    # Paths start at the file, so that a study means the same from any working directory.
    if key == "model" and ".py:" in given:
        return str(folder / Path(given).expanduser())
    if key in _BUILT_IN and given.lower() not in _BUILT_IN[key]:
        path = folder / Path(given).expanduser()
        check_known(key, str(path) if given and (path.exists() or path.name != given) else given, _BUILT_IN[key])
        return str(path)
    return given
