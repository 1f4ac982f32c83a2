"""Options that several commands share, and a spec's fields as options."""

import inspect
import textwrap
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import click
from pydantic.fields import FieldInfo

from art_cl.runs.specs.base import MAX_JOBS, Spec, flag
from art_cl.runs.specs.reading import ReadingSpec
from art_cl.runs.specs.training import InputsSpec, RecipeSpec

SELDOM = RecipeSpec.section, InputsSpec.section, ReadingSpec.section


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


class SpecCommand(click.Command):
    """Its help lists each setting under the `section` of the spec that declares it.

    :param seldom: the sections whose flags `--help` only names. `--help-all` explains those too.
    """

    def __init__(self, *args: Any, seldom: Collection[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._seldom = seldom
        if seldom:
            self.params.append(
                click.Option(
                    ["--help-all"],
                    is_flag=True,
                    expose_value=False,
                    is_eager=True,
                    callback=_show_all,
                    help="Explain every flag.",
                )
            )

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(context):
            if record := option.get_help_record(context):
                sections.setdefault(getattr(option, "section", "Output"), []).append(record)
        seldom = [title for title in sections if title in self._seldom and not context.meta.get("all")]
        for title in (title for title in sections if title not in seldom):
            with formatter.section(title):
                formatter.write_dl(sections[title], col_max=22)
        for title in seldom:
            with formatter.section(f"{title} (see --help-all)"):
                names = " ".join(usage.split()[0] for usage, _ in sections[title])
                for line in textwrap.wrap(names, formatter.width - 2, break_on_hyphens=False):
                    formatter.write(f"  {line}\n")


def _show_all(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        context.meta["all"] = True
        click.echo(context.get_help())
        context.exit()


def spec_options(*specs: type[Spec]) -> Callable:
    """One option a setting. Values pass as typed, for the spec to check, and only if they were given."""

    def decorate(command: Callable) -> Callable:
        for name in reversed(dict.fromkeys(name for spec in specs for name in spec.listed())):
            owner: Any = next(kind for spec in specs for kind in spec.__mro__ if name in inspect.get_annotations(kind))
            command = _option(name, owner.model_fields[name], owner.section)(command)
        return command

    return decorate


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value not in (None, ())}


class _Setting(click.Option):
    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


def _option(name: str, field: FieldInfo, section: str) -> Callable:
    text, default, extra = str(field.description), field.default, field.json_schema_extra
    option = partial(click.option, flag(name), name, cls=_Setting, section=section)
    if field.annotation is bool:
        return option(is_flag=True, default=None, help=text)
    if default and "[default" not in text:
        text += f"  [default: {','.join(map(str, default)) if isinstance(default, tuple) else default}]"
    metavar = (isinstance(extra, dict) and extra["metavar"]) or ("N" if "int" in repr(field.annotation) else "X")
    return option(help=text, metavar=metavar, multiple=text.startswith("Repeatable"))
