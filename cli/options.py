"""Options that several commands share, and a spec's fields as options."""

from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, get_args

import click

from art_cl.runs.settings import flag, value_type


def _remember_debug(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.ensure_object(dict).update({"debug": True} if value else {})


debug_option = click.option(
    "--debug", is_flag=True, expose_value=False, is_eager=True, callback=_remember_debug, help="Show tracebacks."
)
data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The data folder.  [default: $ART_CL_DATA, or the user's cache]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")


def out_option(text: str) -> Callable:
    return click.option("--out", type=click.Path(file_okay=False, path_type=Path), help=text)


def spec_options(spec: type) -> Callable:
    def decorate(command: Callable) -> Callable:
        for field in reversed(fields(spec)):
            command = _option(field)(command)
        return command

    return decorate


def _option(field: Field) -> Callable:
    kind = value_type(field)
    details: dict[str, Any] = {"type": kind, "default": field.default, "show_default": bool(field.default)}
    if kind is bool:
        details = {"is_flag": True}
    elif field.name == "defence":  # its own settings contain commas
        details = {"multiple": True}
    elif items := get_args(kind):
        details |= {"type": _CommaList(items[0]), "default": ",".join(map(str, field.default))}  # type: ignore[arg-type]
    return click.option(flag(field.name), field.name, **field.metadata, **details)


class _CommaList(click.ParamType):
    name = "list"

    def __init__(self, item: type) -> None:
        self._item = click.types.convert_type(item)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Any, ...]:
        return tuple(self._item.convert(item.strip(), param, ctx) for item in value.split(",") if item.strip())
