"""Settings of `tiled` that are known to do well, and which of them suit a shape and a device."""

from webgemm.model import Environment, Operation, Params
from webgemm.model.tensors import ceil_div

# A large GPU has over a hundred cores, and each wants a workgroup or two.
_GROUPS_TO_FILL = 256
_SKINNY = 32
_LEAST_DEPTH_A_PART = 128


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

# Without padding, the second just fits core WebGPU's 16 KiB.
_LARGE = [_pipelined(128, 256, 8, 8, 8, scatter=1, band=8), {**PRESETS["discrete"], "pad": 0}]
_MEDIUM = [_pipelined(64, 128, 16, 8, 4, lanes_n=16, band=8), _pipelined(64, 64, 16, 4, 4)]
# Too few tiles of any other size to go round, so these are small, and share out K within the workgroup.
_SMALL = [
    _pipelined(16, 16, 64, 4, 4, slices=8),
    _pipelined(16, 32, 64, 8, 4, slices=8),
    _pipelined(32, 64, 32, 8, 4, slices=4, scatter=1),
    _block(16, 16, 32, 2, 2, slices=4, prefetch=1, unroll=8),
]
# A quarter of the usual threads a workgroup, so that the last wave of them leaves fewer cores idle.
_FINE = _pipelined(64, 64, 8, 8, 8, scatter=1, band=8)
_RAGGED = [_pipelined(64, 128, 8, 8, 8, repack=1), {**PRESETS["discrete"], "repack": 1}]
_NARROW = _block(64, 16, 32, 4, 4, lanes_n=2, vector=2, scatter=1, prefetch=1, unroll=8)
_SHORT = _block(16, 64, 16, 4, 4, lanes_n=16, prefetch=1, unroll=8)
_TINY = _block(16, 16, 8, 2, 2, vector=2)
# A CPU renderer has four lanes and no shared memory to gain from, and compiles unrolled loops slowly.
_CPU = [
    _block(32, 128, 4, 16, 8, shared_a=0, shared_b=0),
    _block(64, 64, 32, 8, 8, shared_a=0, shared_b=0),
]


def _tiles(params: Params, op: Operation) -> int:
    return ceil_div(op.m, int(params["tile_m"])) * ceil_div(op.n, int(params["tile_n"]))


def _split_to_fill(params: Params, op: Operation, groups: int = _GROUPS_TO_FILL) -> Params:
    split = 1
    while split < 64 and split * _tiles(params, op) < groups and op.k >= 2 * split * _LEAST_DEPTH_A_PART:
        split *= 2
    return {**params, "split_k": split}


def starts(op: Operation, environment: Environment) -> list[Params]:
    general = [PRESETS[name] for name in PANEL]
    if min(op.m, op.n) <= _SKINNY:
        thin = _TINY if max(op.m, op.n) <= _SKINNY else _NARROW if op.n <= op.m else _SHORT
        return [_split_to_fill(thin, op), thin, PRESETS["phone"]]
    if environment.webgpu and environment.webgpu.software:
        return _CPU + general
    ragged = _RAGGED if op.n % 4 or op.k % 4 else []
    tiles = _tiles(PRESETS["discrete"], op)
    if tiles >= _GROUPS_TO_FILL:
        more_waves = _split_to_fill(PRESETS["discrete"], op, 4 * _GROUPS_TO_FILL)
        return [*ragged, *_LARGE, more_waves, _MEDIUM[0], *general]
    small = [params for params in _SMALL if _tiles(params, op) <= _GROUPS_TO_FILL]
    splits = [
        _split_to_fill(PRESETS["discrete"], op),
        _split_to_fill(_FINE, op, 4 * _GROUPS_TO_FILL),
        _split_to_fill(_MEDIUM[0], op),
    ]
    return small + ragged + splits + _MEDIUM + _LARGE[1:] + general
