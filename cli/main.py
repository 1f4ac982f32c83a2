"""The `art-cl` entry point, and how failures reach the user."""

import sys
from collections.abc import Sequence

import click

from art_cl.errors import InputError, RunError

from .attack import attack
from .audit import audit
from .certify import certify
from .compare import compare
from .data import data
from .gate import gate
from .options import debug_option
from .parts import list_parts
from .report import report
from .study import study
from .terminal import printable
from .update import export, update


@click.group(
    commands=[attack, compare, certify, gate, audit, update, export, study, report, list_parts, data],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="art-cl")
@debug_option
def art_cl() -> None:
    """How much can poison make a continual learner forget, which defence helps, what can be proved, and is
    this update safe to ship?
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 2 for bad input, 1 for work that failed, 3 for a rejected batch, and 130 for Ctrl-C."""
    state = {"debug": False}
    try:
        return art_cl.main(arguments, "art-cl", standalone_mode=False, obj=state) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return 2
    except click.ClickException as error:
        return _fail(f"Error: {error.format_message()}", 2)
    except (click.Abort, KeyboardInterrupt):
        return _fail("Interrupted.", 130)
    except Exception as error:
        if state["debug"]:
            raise
        if isinstance(error, InputError | RunError):
            return _fail(f"Error: {error}", 2 if isinstance(error, InputError) else 1)
        return _fail(f"Error: {type(error).__name__}: {str(error).rstrip('.')} (--debug shows the traceback).", 1)


def _fail(message: str, status: int) -> int:
    click.echo(printable(" ".join(message.split())), file=sys.stderr)
    return status
