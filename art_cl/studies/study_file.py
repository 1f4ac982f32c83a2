"""A study's TOML file, to the specs of its runs."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from art_cl.components.syntax import split_sum
from art_cl.data.catalogue import SOURCES, check_known
from art_cl.errors import InputError, check_name
from art_cl.files import read_text
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.certify.linear.spec import TARGETS, CertifySpec
from art_cl.runs.certify.spec import SealSpec, certify_kind
from art_cl.runs.specs.base import without_unused
from art_cl.runs.specs.sequence import DATA_SETS

MAX_RUNS = 10_000
RunSpec = AttackSpec | CertifySpec | SealSpec
_DATA = {"dataset": DATA_SETS, "source": tuple(SOURCES), "target": TARGETS}
_PARTS = ("learner", "attack", "defence", "model")
# These are lists by nature, so only a list of lists is an axis.
_ONE_VALUE = ("budget", "poisoned", "columns", "input_range", "classes", "model_range")


def read_study(path: str | Path, overrides: Sequence[str] = ()) -> list[RunSpec]:
    """Read a study's TOML file.

    :param path: the file. Paths in it start at its folder.
    :param overrides: lines of TOML, each for every table that has such a key.
    :return: the spec of every distinct run.
    :raises InputError: for a key or value that is unknown, or that no run can use.
    """
    path, overriding = Path(path), _by_name(dict(map(_override, overrides)))
    tables = list(_tables(path))
    if not tables:
        raise InputError(f"{path} lists no run; it needs an [attack] or a [certify] table.")
    _check_keys(overriding, *(kind for kind, _ in tables))
    specs: list[RunSpec] = []
    for kind, table in tables:
        _check_keys(table, kind)
        own = {name: overriding[name] for name in kind.listed() if name in overriding}
        grid = _grid(kind, table | own, path.parent, MAX_RUNS - len(specs))
        without_unused(grid, table.keys() - own.keys())
        specs += grid
    return list(dict.fromkeys(without_unused(specs)))


def _tables(path: Path) -> Iterator[tuple[type[RunSpec], dict[str, Any]]]:
    try:
        content = tomllib.loads(read_text(path).content)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    for kind, tables in content.items():
        check_name("table", kind.lower(), ("attack", "certify"))
        for table in tables if isinstance(tables, list) else [tables]:
            if not isinstance(table, dict):
                raise InputError(f"{kind} must be a table: write [{kind}] on a line of its own, above its keys.")
            settings = _by_name(table)
            yield AttackSpec if kind.lower() == "attack" else certify_kind(settings), settings


def _override(line: str) -> tuple[str, Any]:
    key, _, text = line.partition("=")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()


def _by_name(table: dict[str, Any]) -> dict[str, Any]:
    renamed = {key.lower().lstrip("-").replace("-", "_"): value for key, value in table.items()}
    if len(renamed) < len(table):
        raise InputError(f"Two of the keys {', '.join(table)} are spellings of one setting.")
    return renamed


def _check_keys(table: dict[str, Any], *kinds: type[RunSpec]) -> None:
    known = dict.fromkeys(name.replace("_", "-") for kind in kinds for name in kind.listed())
    for name in table:
        check_name("key", name.replace("_", "-"), known)


def _grid(kind: type[RunSpec], settings: dict[str, Any], folder: Path, room: int) -> list[RunSpec]:
    axes = {name: [_located(name, one, folder) for one in _axis(name, given)] for name, given in settings.items()}
    if math.prod(map(len, axes.values())) > room:
        raise InputError(f"The study has more than {MAX_RUNS:,} runs; split it into several files.")
    return [kind(**dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())]


def _axis(name: str, given: Any) -> list[Any]:
    if given == []:
        raise InputError(f"The list for {name.replace('_', '-')} is empty.")
    is_axis = isinstance(given, list) and (name not in _ONE_VALUE or isinstance(given[0], list))
    return given if is_axis else [given]


def _located(name: str, given: Any, folder: Path) -> Any:
    """Paths start at the file, so that a study means the same from any working directory."""
    if name == "defence" and isinstance(given, list):
        return [_located(name, one, folder) for one in given]
    if name in (*_PARTS, *_DATA) and not isinstance(given, str):
        raise InputError(f"{name} must be text in quotes, not {given!r}.")
    if name == "weights":
        return _from(folder, str(given))
    if name in _PARTS:
        parts = split_sum(given) if name == "learner" else [given]
        return "+".join(_from(folder, part.strip()) if ".py:" in part else part for part in parts)
    if name in _DATA and given.lower() not in _DATA[name]:
        is_path = given and ((folder / given).exists() or Path(given).name != given)
        given = _from(folder, given) if is_path else given
        check_known(name, given, _DATA[name])
    return given


def _from(folder: Path, text: str) -> str:
    """`./digits` stays a path, which `digits` would not."""
    return text if folder == Path() and not text.startswith("~") else str(folder / Path(text).expanduser())
