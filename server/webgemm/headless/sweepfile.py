"""Reads a sweep's TOML file, expands its parameter grids, and deals them out into shards."""

import math
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from webgemm.errors import InputError, choose, quoted
from webgemm.kernels import Kernel, find_kernel
from webgemm.model import Params, Value
from webgemm.model.files import read_text
from webgemm.plans.settings import Entry, RunSettings

JOB_KEYS = ("repeat", "native", "require_hardware")
KEYS = (*(name for name in RunSettings.model_fields if name != "entries"), *JOB_KEYS, "grid")

_LISTS = ("shapes", "kernels", "precisions")
_MOST_COMBINATIONS = 1_000_000
_MOST_SHARDS = 9999


@dataclass(frozen=True)
class SweepFile:
    options: dict[str, Any]
    entries: list[Entry]
    skipped: int
    """Combinations that break one of their kernel's constraints."""


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _by_name(kind: str, table: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for typed, value in table.items():
        name = choose(kind, f"{typed}s" if f"{typed.lower()}s" in _LISTS else typed, known)
        if name in named:
            raise InputError(f"{name} is given twice")
        if value == []:
            raise InputError(f"{name} is an empty list")
        named[name] = value
    return named


def _combinations(kernel: Kernel, table: Any) -> Iterator[Params]:
    if not isinstance(table, dict):
        raise InputError(f"grid.{kernel.name} must be a table of parameters, such as [grid.{kernel.name}]")
    given = _by_name(f"{kernel.name} parameter", table, [*kernel.space, "preset"])
    starts = [kernel.preset(str(name)) for name in _as_list(given.pop("preset", []))] or [kernel.defaults]
    axes: dict[str, Sequence[Value]] = {}
    for param in kernel.params:
        if (typed := given.get(param.name)) is not None:
            everything = str(typed).lower() == "all"
            axes[param.name] = (
                param.values if everything else [param.read(value) for value in _as_list(typed)]
            )
    if (size := len(starts) * math.prod(map(len, axes.values()))) > _MOST_COMBINATIONS:
        raise InputError(f"grid.{kernel.name} has {size:,} combinations; the most is {_MOST_COMBINATIONS:,}")
    for start, values in product(starts, product(*axes.values())):
        yield {**start, **dict(zip(axes, values, strict=True))}


def _expand(grids: Any) -> tuple[list[Entry], int]:
    if not isinstance(grids, dict):
        raise InputError("grid must hold a table for each kernel, such as [grid.tiled]")
    entries, skipped = [], 0
    for name, tables in grids.items():
        kernel = find_kernel(name)
        for table in _as_list(tables):
            combinations = list(_combinations(kernel, table))
            valid = [params for params in combinations if not kernel.broken_constraint(params)]
            if not valid:
                kernel.resolve(combinations[0])  # Raises, naming the constraint.
            entries += [Entry(kernel=kernel.name, params=params) for params in valid]
            skipped += len(combinations) - len(valid)
    return list({entry.key: entry for entry in entries}.values()), skipped


def read_sweep_file(path: Path) -> SweepFile:
    # Text copied from a web page has no-break spaces in it.
    text = read_text(path).replace("\xa0", " ")
    try:
        options = _by_name("key", tomllib.loads(re.sub(r"\r+\n?", "\n", text)), KEYS)
        entries, skipped = _expand(options.pop("grid", {}))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; to time a run file's kernels again, use --like" * text.lstrip().startswith("{")
        raise InputError(f"{path} is cut off or is not TOML: {error}{hint}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if not options and not entries:
        raise InputError(f"{path} is empty")
    options |= {name: _as_list(options[name]) for name in _LISTS if name in options}
    return SweepFile(options, entries, skipped)


def read_shard(typed: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", typed)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= _MOST_SHARDS:
        raise InputError(f"shard {quoted(typed)} must be I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def deal(entries: Sequence[Entry], settings: RunSettings, index: int, total: int) -> list[Entry]:
    """One shard's trials. They are dealt in turn, so that each shard gets its share of the slow ones."""
    everywhere = settings.operations([])
    trials = [(entry, op) for op in everywhere for entry in entries if entry.operation is None]
    trials += [(entry, entry.operation) for entry in entries if entry.operation]
    if total > len(trials):
        raise InputError(f"there are only {len(trials)} trials to split into {total} shards")
    return [entry.model_copy(update={"operation": op}) for entry, op in trials[index - 1 :: total]]
