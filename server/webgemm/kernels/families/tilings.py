"""Settings of `tiled` that are known to do well on some product and GPU."""

from webgemm.kernels.weights import RUN
from webgemm.model import Operation, Params
from webgemm.model.shape import SKINNY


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


_MODEST = [
    _wide(64, 128, 8, 8, 4, lanes_n=16, band=8),
    _wide(64, 64, 8, 8, 4),
    _wide(32, 128, 8, 8, 4, lanes_n=16),
    _wide(32, 64, 8, 8, 4, lanes_n=16),
    # Too few tiles of any other size to go round, so these are small, and share out K within the workgroup.
    _wide(32, 64, 16, 8, 4, slices=2),
    _wide(32, 32, 16, 4, 4, slices=2),
    _pipelined(16, 32, 32, 4, 4, slices=4),
    _block(16, 16, 32, 2, 2, slices=4, prefetch=1, unroll=8),
    # For few columns, few rows, and both.
    _block(64, 16, 32, 4, 4, lanes_n=2, vector=2, scatter=1, prefetch=1, unroll=8, slices=2),
    _wide(16, 64, 16, 4, 4, lanes_n=16),
]
"""Tilings within core WebGPU's limits."""
# Without padding, the first just fits core WebGPU's 16 KiB.
# The second has a quarter of the usual threads, so that the last wave of them leaves fewer cores idle.
_ROOMY = [
    {**PRESETS["discrete"], "pad": 0},
    _wide(64, 64, 8, 8, 8, band=8),
    _wide(64, 128, 8, 8, 8, band=8),
    _wide(64, 128, 8, 8, 8, band=8, lanes_n=16),
    _wide(64, 128, 8, 8, 8, band=8, repack=1),
    {**PRESETS["discrete"], "pad": 0, "repack": 1},
    # A thread takes every row of the tile, so B needs no staging.
    _block(16, 256, 64, 16, 4, lanes_n=32, shared_b=0, prefetch=1, unroll=32, band=4),
    _wide(128, 256, 8, 8, 8, band=8),
    PRESETS["discrete"],
    _pipelined(128, 256, 16, 8, 8, pad=0, repack=1),
    _wide(64, 256, 8, 8, 8),
    _wide(64, 64, 16, 8, 8, slices=2),
    _pipelined(32, 128, 32, 8, 8, slices=4),
    _wide(32, 64, 32, 8, 4, slices=4),
    _pipelined(16, 32, 64, 8, 4, slices=8),
    _pipelined(16, 16, 64, 4, 4, slices=8),
]
_PHONE = [PRESETS["phone"], _block(16, 64, 4, 4, 4, shared_a=0, shared_b=0, lanes_n=16)]
_TILINGS = [*_ROOMY, *_MODEST, *_PHONE]

FOR_ANY_SIZE = [
    _wide(128, 64, 8, 8, 8),
    _wide(128, 64, 8, 8, 4),
    _wide(64, 128, 16, 8, 8, slices=2),
    _wide(64, 64, 16, 8, 4, slices=2),
    _wide(32, 128, 16, 8, 8, slices=2),
]
"""Those that a search reaches in a step or two. The library cannot search, so it is offered them too."""

_IN_RUNS = [
    _pipelined(256, 128, 16, 8, 8, pad=0, repack=1),
    _pipelined(64, 256, 16, 8, 8, vector=RUN),
    _pipelined(32, 128, 32, 8, 8, slices=4, vector=RUN),
    _pipelined(16, 32, 32, 4, 4, slices=4, vector=RUN),
]


def _has_runs(op: Operation) -> bool:
    return op.quantised and op.storage != "columns"


def tilings(op: Operation) -> list[Params]:
    """Quantised weights are never copied, so `repack` suits them only where it decodes them in runs."""
    if not op.quantised:
        return _TILINGS
    suited = [t for t in _TILINGS if not t.get("repack") or (_has_runs(op) and int(t["tile_k"]) >= RUN)]
    return suited + _IN_RUNS * _has_runs(op)


def _staged(tile_m: int, tile_n: int, tile_k: int, outputs_m: int, outputs_n: int, **rest: int) -> Params:
    """With nothing fetched ahead, which would take registers: other waves hide the wait."""
    return _block(tile_m, tile_n, tile_k, outputs_m, outputs_n, scatter=1, unroll=tile_k, **rest)


_SMALL = [
    # CLBlast's default for AMD and Intel is 64 by 64 with 32 outputs a thread, and it has both of the others.
    *(_staged(m, n, k, 8, 4, band=4) for m, n in ((64, 128), (128, 64), (64, 64)) for k in (16, 8)),
    _staged(64, 64, 16, 4, 4),
    _staged(32, 64, 16, 4, 4),
    # CLBlast's for Adreno, and the best all-rounder in llama.cpp's sweep of four vendors.
    _staged(32, 32, 8, 4, 4),
    # For few rows, few columns, and both.
    _staged(16, 64, 8, 4, 4),
    _staged(64, 16, 8, 4, 4),
    _staged(16, 16, 16, 2, 2),
]
_SMALL_IN_RUNS = [
    tiling | {"vector": RUN} for tiling in (*_SMALL, _staged(16, 64, 16, 4, 4)) if tiling["tile_k"] == RUN
]


def small_tilings(op: Operation) -> list[Params]:
    return _SMALL + _SMALL_IN_RUNS * _has_runs(op)


def on_a_cpu(op: Operation) -> list[Params]:
    """A CPU renderer has four lanes and no shared memory to gain from, and compiles unrolled loops slowly."""
    if min(op.m, op.n) <= SKINNY:
        return [_block(16, 16, 8, 2, 2, vector=2), *_PHONE]
    return [_block(*sizes, shared_a=0, shared_b=0) for sizes in ((32, 128, 4, 16, 8), (64, 64, 32, 8, 8))]
