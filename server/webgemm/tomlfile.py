"""Reads the TOML files that people write: sweep files and manifests."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from webgemm.errors import InputError, choose
from webgemm.model.files import read_text


def read_lines(path: Path) -> str:
    """A file's text, with its lines ended by a line feed alone."""
    return re.sub(r"\r+\n?", "\n", read_text(path))


def read_toml(path: Path) -> dict[str, Any]:
    # Text copied from a web page has no-break spaces in it.
    text = read_lines(path).replace("\xa0", " ")
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; to time a run file's kernels again, use --like" * text.lstrip().startswith("{")
        raise InputError(f"{path} is cut off or is not TOML: {error}{hint}") from None
    if not table:
        raise InputError(f"{path} is empty")
    return table


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def by_name(kind: str, table: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The table under its keys' declared names. A plural may be typed in the singular."""
    names = list(known)
    named: dict[str, Any] = {}
    for typed, value in table.items():
        plural = f"{typed.lower()}s"
        name = plural if plural in names and typed not in names else choose(kind, typed, names)
        if name in named:
            raise InputError(f"{name} is given twice")
        named[name] = value
    return named
