"""`webgemm identify`."""

import io
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer


def _lines_of_input() -> Iterator[str]:
    stream = io.BufferedReader(sys.stdin.buffer)  # type: ignore[type-var]
    yield from io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), errors="replace")


def identify(
    renderers: Annotated[
        list[str] | None, typer.Argument(help="Renderer strings.", show_default="standard input, one a line")
    ] = None,
) -> None:
    """Parse WebGL renderer strings, and print a JSON line for each."""
    from webgemm import gpus

    for renderer in renderers or _lines_of_input():
        typer.echo(json.dumps(asdict(gpus.identify(renderer))))


def register(app: typer.Typer) -> None:
    app.command()(identify)
