"""The command line. Each module here that has `register(app)` adds its commands."""

import io
import sys
from typing import Annotated

import typer
from pydantic import ValidationError

from webgemm import __version__
from webgemm.cli.terminal import say
from webgemm.discovery import declared
from webgemm.errors import ExitStatus, InputError, explain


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


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A console's code page may lack a character of a table or of a GPU's name.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        build_app()(prog_name="webgemm")
    except (InputError, ValidationError) as error:
        say(f"webgemm: {error if isinstance(error, InputError) else explain(error)}")
        sys.exit(ExitStatus.BAD_INPUT)
