"""Settings of `tiled` that are known to do well, and which of them suit a shape and a device.

The choice rests on a model of a setting's time. Its constants are a least-squares fit to the H200's trials in
runs/reference. For another GPU only the number of cores changes, so it ranks settings, and gives no figure.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from webgemm.model import CORE_LIMITS, Environment, Operation, Params
from webgemm.model.tensors import ceil_div

SPLITS = (1, 2, 4, 8, 16, 32, 64)
LEAST_DEPTH_A_PART = 64
MOST_PARTIAL_SUMS = CORE_LIMITS["maxStorageBufferBindingSize"] // 4

_THIN = 32
_USUAL: Params = {"shared_a": 1, "shared_b": 1, "scatter": 0, "prefetch": 0, "slices": 1, "repack": 0}


def _block(tile_m: int, tile_n: int, tile_k: int, outputs_m: int, outputs_n: int, **rest: int) -> Params:
    sizes = {"tile_m": tile_m, "tile_n": tile_n, "tile_k": tile_k}
    return {**sizes, "outputs_m": outputs_m, "outputs_n": outputs_n, **rest}


def _pipelined(tile_m: int, tile_n: int, tile_k: int, outputs_m: int, outputs_n: int, **rest: int) -> Params:
    unroll = tile_k // rest.get("slices", 1)
    return _block(tile_m, tile_n, tile_k, outputs_m, outputs_n, stages=2, prefetch=2, unroll=unroll, **rest)


PRESETS: dict[str, Params] = {
    "balanced": {},
    "phone": _block(32, 32, 4, 4, 4, shared_a=0, shared_b=0),
    "registers": _block(64, 64, 4, 8, 8, shared_a=0, shared_b=0, unroll=1),
    "integrated": _block(32, 64, 16, 8, 4, shared_b=0, lanes_n=16),
    "discrete": _pipelined(128, 128, 8, 8, 8, scatter=1, band=8),
}

PANEL = ("balanced", "phone", "registers", "integrated")
"""The presets that every quick run times, so that GPUs can be compared on the same settings."""


def _wide(tile_m: int, tile_n: int, tile_k: int, outputs_m: int, outputs_n: int, **rest: int) -> Params:
    return _pipelined(tile_m, tile_n, tile_k, outputs_m, outputs_n, scatter=1, **rest)


MODEST = [
    _wide(64, 128, 8, 8, 4, lanes_n=16, band=8),
    _wide(64, 64, 8, 8, 4),
    _wide(32, 128, 8, 8, 4, lanes_n=16),
    # Too few tiles of any other size to go round, so these are small, and share out K within the workgroup.
    _wide(32, 64, 16, 8, 4, slices=2),
    _wide(32, 32, 16, 4, 4, slices=2),
    _pipelined(16, 32, 32, 4, 4, slices=4),
    _block(16, 16, 32, 2, 2, slices=4, prefetch=1, unroll=8),
    # For few columns, few rows, and both.
    _block(64, 16, 32, 4, 4, lanes_n=2, vector=2, scatter=1, prefetch=1, unroll=8, slices=2),
    _wide(16, 64, 16, 4, 4, lanes_n=16),
    _block(16, 16, 8, 2, 2, vector=2),
]
"""Tilings within core WebGPU's limits, with few enough registers for any GPU."""
# Without padding, the first just fits core WebGPU's 16 KiB.
# The second has a quarter of the usual threads, so that the last wave of them leaves fewer cores idle.
PORTABLE = [
    {**PRESETS["discrete"], "pad": 0},
    _wide(64, 64, 8, 8, 8, band=8),
    _wide(64, 128, 8, 8, 8, band=8),
    *MODEST,
]
_ROOMY = [
    _wide(128, 256, 8, 8, 8, band=8),
    PRESETS["discrete"],
    _wide(64, 128, 16, 8, 4, lanes_n=16, band=8),
    _wide(32, 64, 32, 8, 4, slices=4),
    _pipelined(16, 32, 64, 8, 4, slices=8),
    _pipelined(16, 16, 64, 4, 4, slices=8),
]
TILINGS = [*_ROOMY, *PORTABLE]

PHONE = [PRESETS["phone"], _block(16, 64, 4, 4, 4, shared_a=0, shared_b=0, lanes_n=16)]
"""Phones' shared memory is no faster than their caches."""
# A CPU renderer has four lanes and no shared memory to gain from, and compiles unrolled loops slowly.
_CPU = [
    _block(32, 128, 4, 16, 8, shared_a=0, shared_b=0),
    _block(64, 64, 32, 8, 8, shared_a=0, shared_b=0),
]
_CPU_THIN = [_block(16, 16, 8, 2, 2, vector=2), *PHONE]


FITTED_CORES = 132

COSTS = {
    # Microseconds.
    "launch": 0.81,
    "pass": 1.82,
    "wave": 1.8,
    # A microsecond's worth, for one core.
    "flops": 699e3,
    "bytes": 31.9e3,
    # Work beside each multiply-add, in multiply-adds.
    "shared_read": 1.49,
    "staging": 21.9,
    "barrier": 22.0,
    "no_prefetch": 0.456,
    "unstaged": 0.9,
    # Shares added to staging.
    "misaligned": 0.575,
    "no_scatter": 0.16,
    # Storing a tile costs as much as this depth of K.
    "store_depth": 9.4,
    # With this many groups of 32 threads, a core waits as long as it works.
    "starved_warps": 3.5,
    "core_registers": 65536,
    "spare_registers": 56,
}


def groups_a_core(groups: int, cores: int) -> float:
    """The busiest core's share. Where the count of cores is a guess, so is the last wave: half of one."""
    if cores == FITTED_CORES:
        return ceil_div(groups, cores)
    return 1 if groups <= cores else groups / cores + 0.5


def microseconds(p: Mapping[str, Any], op: Operation, cores: int = FITTED_CORES) -> float:
    """From its tiles, the waves that they run in, and its extra passes."""
    c, outputs, tile = COSTS, p["outputs_m"] * p["outputs_n"], p["tile_m"] * p["tile_n"]
    threads = tile // outputs * p["slices"]
    parts = max(1, min(p["split_k"], op.k // p["tile_k"]))
    load = groups_a_core(op.batch * ceil_div(op.m, p["tile_m"]) * ceil_div(op.n, p["tile_n"]) * parts, cores)
    resident = min(load, max(1, c["core_registers"] // (threads * (outputs + c["spare_registers"]))))

    ragged = bool(op.n % 4 or op.k % 4)
    staging = c["staging"] * (1 / p["tile_m"] + 1 / p["tile_n"])
    if not p["repack"]:
        staging *= (1 + c["misaligned"] * ragged) * (1 + c["no_scatter"] * (1 - p["scatter"]))
    work = (
        1
        + staging
        + c["shared_read"] * (1 / p["outputs_m"] + 1 / p["outputs_n"])
        + c["barrier"] * p["slices"] / (p["tile_k"] * outputs)
        + c["no_prefetch"] * (2 - p["prefetch"])
        + c["unstaged"] * (2 - p["shared_a"] - p["shared_b"])
    ) * math.hypot(1, c["starved_warps"] * 32 / (resident * threads))
    depth = op.k / parts * work + c["store_depth"] * p["slices"]

    passes = (parts > 1) + p["repack"] * (1 + ragged)
    moved = 4 * (parts > 1) * (parts + 1) * op.m * op.n + 8 * p["repack"] * (op.m + ragged * op.n) * op.k
    waiting = c["launch"] + c["pass"] * passes + c["wave"] * load / resident
    return float(waiting + 2 * load * tile * depth / c["flops"] + op.batch * moved / (c["bytes"] * cores))


def fastest_forms(tilings: list[Params], op: Operation, cores: int = FITTED_CORES) -> list[Params]:
    """Each tiling with the split of K and the repacking that suit the product, fastest first."""
    most = min(op.k // LEAST_DEPTH_A_PART, MOST_PARTIAL_SUMS // (op.batch * op.m * op.n))
    ragged = (op.n % 4 or op.k % 4) and not op.quantised
    choices = [
        {"split_k": split, "repack": repack}
        for split in SPLITS
        if split <= max(1, most)
        for repack in ((0, 1) if ragged else (0,))
    ]

    def time(params: Params) -> float:
        return microseconds(params, op, cores)

    forms = (min(({**_USUAL, **tiling, **choice} for choice in choices), key=time) for tiling in tilings)
    return sorted(forms, key=time)


class GpuClass(NamedTuple):
    """What can be assumed of a GPU from its vendor alone."""

    cores: int
    tilings: list[Params]

    @property
    def draws(self) -> list[tuple[list[Params], int]]:
        """How many starts come from each list: its own; for core limits alone; for a GPU above its class."""
        return [(self.tilings, 6), (PORTABLE, 2), (TILINGS, 2)]


CLASSES = {
    "nvidia": GpuClass(FITTED_CORES, TILINGS),
    "amd": GpuClass(32, MODEST),
    "apple": GpuClass(16, MODEST),
    "intel": GpuClass(8, MODEST),
    **dict.fromkeys(("qualcomm", "arm", "imagination", "samsung", "broadcom"), GpuClass(4, PHONE)),
    # Cutting the work too fine costs a small GPU little; cutting it too coarse leaves a large one idle.
    "unknown": GpuClass(128, MODEST),
}


def class_of(vendor: str | None) -> GpuClass:
    return CLASSES.get((vendor or "").lower(), CLASSES["unknown"])


@lru_cache(maxsize=256)
def _on_hardware(op: Operation, vendor: str | None) -> list[Params]:
    gpu = class_of(vendor)
    found = [form for tilings, count in gpu.draws for form in fastest_forms(tilings, op, gpu.cores)[:count]]
    return [params for place, params in enumerate(found) if params not in found[:place]]


def starts(op: Operation, environment: Environment) -> list[Params]:
    thin, device = min(op.m, op.n) <= _THIN, environment.webgpu
    general = [PRESETS[name] for name in PANEL]
    if device and device.software:
        return _CPU_THIN if thin else _CPU + general
    return _on_hardware(op, device.vendor if device else None) + ([PRESETS["phone"]] if thin else general)
