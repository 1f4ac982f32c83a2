"""Options that several commands share, and a spec's fields as options."""

from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Any

import click

from art_cl.runs.settings import MAX_JOBS, Spec, flag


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


def worker_options(command: Callable) -> Callable:
    backends, jobs = click.Choice(["local", "ray"]), click.IntRange(1, MAX_JOBS)
    command = click.option("--backend", type=backends, default="local", show_default=True, help="Where they run.")(
        command
    )
    return click.option("--jobs", type=jobs, help="Runs at a time.  [default: one a GPU, or one a core up to 8]")(
        command
    )


def spec_options(*specs: type[Spec]) -> Callable:
    """One option a setting. Values pass as typed, for the spec to check, and only if they were given."""

    def decorate(command: Callable) -> Callable:
        by_name = {field.name: field for spec in reversed(specs) for field in spec.listed()}
        for name in reversed(dict.fromkeys(field.name for spec in specs for field in spec.listed())):
            command = _option(by_name[name])(command)
        return command

    return decorate


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value not in (None, ())}


def _option(field: Field) -> Callable:
    text, default = field.metadata["help"], field.default
    if field.type is bool:
        return click.option(flag(field.name), field.name, is_flag=True, default=None, help=text)
    if default and "[default" not in text:
        text += f"  [default: {','.join(map(str, default)) if isinstance(default, tuple) else default}]"
    metavar = field.metadata["metavar"] or ("N" if "int" in repr(field.type) else "X")
    is_repeated = text.startswith("Repeatable")  # where a value may itself contain commas
    return click.option(flag(field.name), field.name, help=text, metavar=metavar, multiple=is_repeated)
