"""The command line. Each module here that has `register(app)` adds its commands."""

import io
import os
import sys
import traceback
from contextlib import suppress
from typing import Annotated

import typer
from pydantic import ValidationError

from webgemm import __version__
from webgemm.cli.terminal import say
from webgemm.discovery import declared
from webgemm.errors import ExitStatus, InputError, explain

# Python and Typer would end with 1 in both cases, which is a regression's status.
_BUG_STATUS = 70
_CLOSED_PIPE_STATUS = 141


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"webgemm {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Finds the fastest correct matrix multiply that a GPU can run in a browser."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        context_settings={"token_normalize_func": str.lower},
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for register in declared(__name__, "register"):
        register(app)
    return app


def _cause(error: Exception) -> str | None:
    """For a fault of the input or of the machine. None for a fault of webgemm's own."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, ValidationError):
        return explain(error)
    if isinstance(error, OSError):
        return ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
    from sqlalchemy.exc import DBAPIError

    from webgemm.store.database import UNAVAILABLE, cause_of

    return (
        f"the database failed: {cause_of(error)}" if isinstance(error, (DBAPIError, *UNAVAILABLE)) else None
    )


def _run() -> str | int | None:
    """The command's exit status, once its output has been written."""
    try:
        build_app()(prog_name="webgemm")
    except SystemExit as ending:
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        return ending.code
    return None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A console's code page may lack a character of a table or of a GPU's name.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        sys.exit(_run())
    except BrokenPipeError:
        status = _CLOSED_PIPE_STATUS
    except Exception as error:
        cause = _cause(error)
        status = ExitStatus.BAD_INPUT if cause else _BUG_STATUS
        with suppress(OSError):
            say(f"webgemm: {cause}") if cause else traceback.print_exc()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Python flushes again as it ends, and would report the same fault with a status of its own.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
