"""`art-cl list`."""

import sys
from contextlib import redirect_stdout

import click

from art_cl.components import KINDS, Component, known_names
from art_cl.components.names import USAGE
from art_cl.errors import InputError
from art_cl.files import to_json

from .options import debug_option, json_option
from .terminal import printable


@click.command("list")
@click.argument("kind", required=False, type=click.Choice([*KINDS, *(f"{kind}s" for kind in KINDS)]), metavar="[KIND]")
@click.argument("component", required=False)
@json_option
@debug_option
def list_parts(kind: str | None, component: str | None, as_json: bool) -> None:
    """Show every learner, attack, defence and model with its settings; or one KIND, or one PART of your own.

    \b
    art-cl list defence
    """
    kinds = KINDS if kind is None else [kind.removesuffix("s")]
    with redirect_stdout(sys.stderr):  # other people's code is loaded here, and may print
        found = {one: _entries(one, component) for one in kinds}
    if as_json:
        click.echo(to_json(found), nl=False)
        return
    for one, entries in found.items():
        click.secho(f"--{one}", bold=True)
        for name, entry in entries.items():
            click.echo(printable(f"  {name:<24} {entry['summary']}"))
            if entry["settings"]:
                click.secho(printable(f"  {'':<24} {entry['settings']}"), dim=True)
        click.echo()
    click.echo(f"{USAGE} A data set's preset may change these defaults.")


def _entries(kind: str, named: str | None) -> dict[str, dict[str, str]]:
    entries = {}
    for name in known_names(kind) if named is None else [named]:
        try:
            component = Component.of(kind, name)
            entries[name] = {"summary": component.summary, "settings": component.described()}
        except InputError as error:
            if named is not None:
                raise
            entries[name] = {"summary": str(error), "settings": ""}  # one broken package must not hide the rest
    return entries
