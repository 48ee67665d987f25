"""Foresees how long a setting takes on a product, from how it cuts the work.

A time is a fixed cost, plus the longest of arithmetic, waiting and memory, softened. Each is a sum of terms,
such as the busiest core's share of the work, times the setting's paces. `python -m benchmarks paces` times
the settings on one GPU and fits those. For another GPU only the number of cores changes, so a time is good
for ranking settings, and is never shown as a figure.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from webgemm.model import Operation, Params
from webgemm.model.shape import SKINNY
from webgemm.model.tensors import ceil_div
from webgemm.resources import REFERENCE_RUNS

Floats = NDArray[np.float64]

PACES = REFERENCE_RUNS / "fitted" / "paces.json"
OPEN_PACES = PACES.with_stem("open-paces")
"""Of the library's shaders, which check more bounds and hold more registers, and so rank otherwise."""
FITTED_CORES = 132

_HELD_AT_ONCE = (1, 2, 3, 4, 5, 6, 7, 8, 16)
"""How many workgroups a core may hold. A fit finds which, by giving the others no pace."""
SHARES_OF_TERMS = np.repeat(np.eye(4), (8, 5, len(_HELD_AT_ONCE) + 4, 4), axis=0)
"""Whether each term is fixed, arithmetic, waiting or memory."""
_CACHED_BYTES = 25e6


class GpuClass(NamedTuple):
    """What can be assumed of a GPU from its vendor alone."""

    cores: int
    compiled_as: str | None = None
    """Whose compilers' counts rank its settings, in `counts.py`. With none, the paces do."""


CLASSES = {
    "nvidia": GpuClass(FITTED_CORES),
    "amd": GpuClass(32, "amd"),
    "apple": GpuClass(16, "apple"),
    "intel": GpuClass(8, "intel"),
    "qualcomm": GpuClass(4, "qualcomm"),
    "samsung": GpuClass(4, "amd"),
    # No compiler is at hand for the last two, and Mali's registers are the fewest.
    **dict.fromkeys(("arm", "imagination", "broadcom"), GpuClass(4, "arm")),
}
# Cutting the work too fine costs a small GPU little; cutting it too coarse leaves a large one idle.
_UNKNOWN = GpuClass(128, "unknown")


def class_of(vendor: str | None) -> GpuClass:
    return CLASSES.get((vendor or "").lower(), _UNKNOWN)


class Cut(NamedTuple):
    """What a workgroup takes: a tile of C, and so much of K a turn."""

    rows: int
    columns: int
    depth: int

    def tiles(self, op: Operation) -> int:
        return op.batch * ceil_div(op.m, self.rows) * ceil_div(op.n, self.columns)


def shared_out(turns: int, split: int) -> tuple[int, int]:
    """How many of the turns along K a workgroup takes, and how many workgroups then cover them."""
    each = ceil_div(turns, split)
    return each, 1 if split == 1 else ceil_div(turns, each)


def rows_at_once(count: int) -> list[int]:
    """How many of a few rows, or columns, a thread may take together: all up to 8, or half as many."""
    most = min(8, 1 << (count - 1).bit_length())
    return [] if count > SKINNY else [most, most // 2][: 1 + (count > 4)]


def case_of(op: Operation) -> str:
    """Products of one case share their paces."""
    if op.quantised:
        # Only GGUF's blocks straddle the words that are loaded.
        return "i8" if op.precision == "i8" else "gguf" if op.storage == "gguf" else "nbits"
    return "ragged" if op.n % 4 or op.k % 4 else "turned" if op.trans_b else "dense"


def terms_by_kind(cut: Iterable[Any], op: Operation, cores: int = FITTED_CORES) -> list[tuple[Any, ...]]:
    """Fixed, arithmetic, waiting and memory, for a `Cut` and its split. Each may be an array or a formula."""
    rows, columns, depth, split = cut
    turns = -(-op.k // (depth * split))
    parts = -(-op.k // (depth * turns))
    mean = op.batch * (-op.m // rows) * (-op.n // columns) * parts / cores
    # Where the count of cores is a guess, so is the last wave: half of one.
    load = np.ceil(mean) if cores == FITTED_CORES else np.where(mean > 1, mean + 0.5, 1)
    waves = {held: np.ceil(load / held) for held in _HELD_AT_ONCE}
    each, own_k, padded_k = op.batch / cores, op.k / parts, turns * depth
    a, b, c = (each * size for size in (op.m * op.k, op.n * op.k, op.m * op.n))
    weight_bytes = op.weight_bytes / op.batch if op.quantised else 4 * op.n * op.k
    uncached = np.maximum(0, 4 * op.m * op.k + weight_bytes - _CACHED_BYTES)
    area, rest = load * rows * columns, op.k % depth / parts
    edges = (op.m % rows > 0) | (op.n % columns > 0)
    work = area * own_k
    return [
        (1, parts > 1, area, c * parts * (parts > 1), a, b, rest * waves[4], rest * area),
        (work, mean * rows * columns * own_k, load * columns * own_k, area * padded_k, work * edges),
        (*(count * padded_k for count in waves.values()), waves[2], waves[8], waves[4] * own_k, padded_k),
        (a, b, c, each * uncached),
    ]


def terms(cuts: ArrayLike, op: Operation, cores: int = FITTED_CORES) -> Floats:
    """Each row of `cuts` is a `Cut` and then its split of K, and gets a row of terms."""
    cut = np.asarray(cuts, np.int64).T
    found = np.empty((len(SHARES_OF_TERMS), cut.shape[1]))
    for place, term in enumerate(chain(*terms_by_kind(cut, op, cores))):
        found[place] = term
    return found.T


def softened(fixed: Any, arithmetic: Any, waiting: Any, memory: Any) -> Any:
    return fixed + np.hypot(np.hypot(arithmetic, waiting), memory)


def microseconds(paced_terms: Floats) -> Floats:
    total: Floats = softened(*(paced_terms @ SHARES_OF_TERMS).T)
    return total


def name_of(kernel: str, tiling: Params) -> str:
    return " ".join([kernel, *(f"{name}={value}" for name, value in sorted(tiling.items()))])


@cache
def fitted_paces(file: Path = PACES) -> Mapping[str, Mapping[str, Floats]]:
    """By case and setting, the microseconds for one of each term."""
    cases = json.loads(file.read_text(encoding="utf-8"))
    return {case: {name: np.array(each) for name, each in paces.items()} for case, paces in cases.items()}
