"""Settings of `tiled` that are known to do well, and which of them suit a shape and a device."""

from functools import lru_cache
from typing import NamedTuple

from webgemm.kernels.families.tiled_cost import FITTED_CORES, microseconds
from webgemm.model import CORE_LIMITS, Environment, Operation, Params

SPLITS = (1, 2, 4, 8, 16, 32, 64)
LEAST_DEPTH_A_PART = 64
MOST_PARTIAL_SUMS = CORE_LIMITS["maxStorageBufferBindingSize"] // 4

_THIN = 32
_USUAL: Params = {
    "shared_a": 1,
    "shared_b": 1,
    "scatter": 0,
    "prefetch": 0,
    "unroll": 4,
    "slices": 1,
    "repack": 0,
}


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
    # A thread takes every row of the tile, so B needs no staging.
    _block(16, 256, 64, 16, 4, lanes_n=32, shared_b=0, unroll=32, band=4),
    *MODEST,
]
_ROOMY = [
    _wide(128, 256, 8, 8, 8, band=8),
    PRESETS["discrete"],
    # For quantised weights and many rows, where it pays to dequantise them once.
    _pipelined(128, 256, 16, 8, 8, pad=0, repack=1),
    _wide(64, 256, 8, 8, 8),
    _wide(64, 64, 16, 8, 8, slices=2),
    _pipelined(32, 128, 32, 8, 8, slices=4),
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


def fastest_forms(tilings: list[Params], op: Operation, cores: int = FITTED_CORES) -> list[Params]:
    """Each tiling with the split of K and the repacking that suit the product, fastest first."""
    most = min(op.k // LEAST_DEPTH_A_PART, MOST_PARTIAL_SUMS // (op.batch * op.m * op.n))
    ragged = (op.n % 4 or op.k % 4) and not op.quantised
    splits = [{"split_k": split} for split in SPLITS if split <= max(1, most)]
    choices = [{**split, **copy} for split in splits for copy in ([{}, {"repack": 1}] if ragged else [{}])]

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
