"""Subgroup matrices: the tensor cores, through whichever shapes and types the adapter lists."""

from dataclasses import dataclass
from functools import partial

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting
from webgemm.kernels.operands import Operand, operands, repack, widest
from webgemm.model import PRECISIONS, Environment, MatrixConfig, Operation, Params
from webgemm.model.tensors import ceil_div, round_up

FEATURE = "chromium-experimental-subgroup-matrix"
TYPES = {"f32": ("f32", "f32"), "f16": ("f16", "f32"), "f16acc": ("f16", "f16")}
_WORD_BYTES = 16
"""Matrices move as vec4u, whatever they hold."""

_FRAGMENT_SIDES = (4, 8, 16, 32, 64)

_PARAMS = (
    Param("fragment_m", _FRAGMENT_SIDES, 16, "rows of one subgroup matrix, as the adapter lists it"),
    Param("fragment_n", _FRAGMENT_SIDES, 16, "its columns"),
    Param("fragment_k", _FRAGMENT_SIDES, 16, "its depth"),
    Param("lanes", (4, 8, 16, 32, 64, 128), 32, "threads set aside a subgroup: the adapter's largest size"),
    Param("tile_m", (16, 32, 64, 128, 256), 64, "rows of C a workgroup computes"),
    Param("tile_n", (16, 32, 64, 128, 256), 64, "columns of C a workgroup computes"),
    Param("tile_k", (8, 16, 32, 64), 32, "the K step"),
    Param("subgroups_m", (1, 2, 4, 8), 2, "subgroups down the tile"),
    Param("subgroups_n", (1, 2, 4, 8), 2, "subgroups across the tile"),
    Param("shared_a", (0, 1), 1, "stage A in shared memory"),
    Param("shared_b", (0, 1), 1, "stage B in shared memory"),
    Param("pad", (0, 1), 1, "pad shared rows by 16 bytes, against bank conflicts"),
    Param("stages", (1, 2), 1, "shared buffers"),
    Param("pair", (0, 1), 0, "stage operands that lie along K two steps at once, to fetch whole cache lines"),
    Param("overlap", (0, 1), 0, "refill shared memory before a step's last products, not after them"),
    Param("band", (1, 2, 4, 8, 16), 1, "tile order: rows of tiles walked together, for the L2 cache"),
    Param("repack", (0, 1), 0, "first transpose operands that do not lie along K"),
)


def _threads(p: Setting) -> int:
    count: int = p.subgroups_m * p.subgroups_n * p.lanes
    return count


def _fragments(p: Setting) -> int:
    count: int = p.tile_m // (p.subgroups_m * p.fragment_m) * (p.tile_n // (p.subgroups_n * p.fragment_n))
    return count


_CONSTRAINTS = (
    Constraint(
        "fragments-in-tile",
        "each subgroup needs at least one whole fragment of the tile",
        lambda p: _fragments(p) > 0 and p.fragment_k <= p.tile_k,
    ),
    Constraint("threads", "a workgroup may have at most 1,024 threads", lambda p: _threads(p) <= 1024),
    Constraint(
        "registers",
        "over 256 sums a thread do not fit any GPU's registers",
        lambda p: p.tile_m * p.tile_n <= 256 * _threads(p),
    ),
    Constraint(
        "staging-registers",
        "a thread may stage at most 128 values a step",
        lambda p: (p.tile_m * p.shared_a + p.tile_n * p.shared_b) * p.tile_k <= 128 * _threads(p),
    ),
    Constraint(
        "code-size",
        "over 512 matrix products in the loop take too long to compile",
        lambda p: _fragments(p) * p.tile_k // p.fragment_k * (p.stages + p.pair) <= 512,
    ),
    Constraint(
        "staging-options",
        "stages, pair and overlap apply only when A or B is staged in shared memory",
        lambda p: p.shared_a or p.shared_b or (p.stages, p.pair, p.overlap) == (1, 0, 0),
    ),
    Constraint("pair-or-stages", "pair needs a single stage", lambda p: not p.pair or p.stages == 1),
)


@dataclass(frozen=True)
class Side:
    """One operand's tile, in the layout that it has in storage, measured in 16-byte words."""

    letter: str
    dimension: str
    operand: Operand
    tile: int
    fragment: int
    subgroups: int
    staged: bool
    steps: int
    """K steps that the tile spans."""
    lines: int
    words: int
    pitch: int
    """Words from one line of the shared tile to the next."""
    start: int
    """Where the tile lies in the shared array."""

    @property
    def fragments(self) -> int:
        return self.tile // (self.subgroups * self.fragment)


def _listed(config: MatrixConfig, op: Operation) -> bool:
    return (config.component, config.result) == TYPES[op.precision]


def _obstacle(p: Setting, op: Operation, environment: Environment) -> str | None:
    assert environment.webgpu
    shape = (p.fragment_m, p.fragment_n, p.fragment_k)
    if not any(_listed(c, op) and (c.m, c.n, c.k) == shape for c in environment.webgpu.matrix_configs):
        return f"the adapter lists no {'x'.join(map(str, shape))} subgroup matrix in {op.precision}"
    if min(shape) * op.element_bytes < _WORD_BYTES:
        return f"a fragment's rows must span at least {_WORD_BYTES} bytes"
    if p.lanes != environment.webgpu.subgroup_max:
        return f"lanes must be the adapter's largest subgroup size, {environment.webgpu.subgroup_max}"
    return None


def _blueprint(p: Setting, op: Operation) -> ComputeBlueprint:
    per_word = _WORD_BYTES // op.element_bytes
    passes: list[Dispatch] = []
    buffers: dict[str, int] = {}
    sides: list[Side] = []
    stage_words = 0
    turn_depth = p.tile_k * (1 + p.pair)
    for letter, dimension, operand in zip("ab", "mn", operands(op), strict=True):
        tile, fragment, subgroups = (
            getattr(p, f"{x}_{dimension}") for x in ("tile", "fragment", "subgroups")
        )
        along_k = operand.along_k or bool(p.repack)
        staged = bool(getattr(p, f"shared_{letter}"))
        steps = 2 if p.pair and staged and along_k else 1
        # Fragments cannot be masked, so ragged operands are padded to whole tiles first.
        if operand.outer % tile or operand.depth % turn_depth or along_k != operand.along_k:
            operand, copy = repack(operand, along_k=along_k, outer_multiple=tile, depth_multiple=turn_depth)
            passes.append(copy)
            buffers[operand.name] = operand.count * op.element_bytes
        lines, words = (tile, steps * p.tile_k // per_word) if along_k else (p.tile_k, tile // per_word)
        layout = (lines, words, words + p.pad, stage_words)
        sides.append(Side(letter, dimension, operand, tile, fragment, subgroups, staged, steps, *layout))
        stage_words += lines * (words + p.pad) * staged

    # Sums leave through shared memory, a row of fragments at a time, unless they can be stored as they are.
    sums_per_word = 8 if op.precision == "f16acc" else 4
    as_they_are = op.precision != "f16" and (op.alpha, op.beta) == (1, 0)
    direct = as_they_are and op.m % p.tile_m == 0 and op.n % p.tile_n == 0
    strip_pitch = p.tile_n // sums_per_word + 2 * p.pad
    shared_words = max(p.stages * stage_words, 0 if direct else p.subgroups_m * p.fragment_m * strip_pitch)
    tiles_m, tiles_n = ceil_div(op.m, p.tile_m), ceil_div(op.n, p.tile_n)
    multiply = Dispatch(
        label="multiply",
        template="wgsl/matrix.wgsl.j2",
        context={
            "a": sides[0],
            "b": sides[1],
            "types": TYPES[op.precision],
            "per_word": per_word,
            "sums_per_word": sums_per_word,
            "stage_words": stage_words,
            "shared_words": shared_words,
            "strip_pitch": strip_pitch,
            "direct": direct,
            "store_width": widest(4, op.n),
            "steps": round_up(op.k, turn_depth) // p.tile_k,
            "tiles_m": tiles_m,
            "tiles_n": tiles_n,
        },
        bindings=(sides[0].operand.name, sides[1].operand.name, "c"),
        threads=_threads(p),
        groups=tiles_m * tiles_n,
        shared_bytes=shared_words * _WORD_BYTES,
    )
    return ComputeBlueprint(
        passes=[*passes, multiply],
        buffers=buffers,
        features=[FEATURE, "subgroups", *(["shader-f16"] if op.precision != "f32" else [])],
        device_obstacle=partial(_obstacle, p, op),
    )


def _tile(m: int, n: int, k: int, down: int, across: int, **rest: int) -> Params:
    return {"tile_m": m, "tile_n": n, "tile_k": k, "subgroups_m": down, "subgroups_n": across, **rest}


_EIGHTS: Params = {"fragment_m": 8, "fragment_n": 8, "fragment_k": 8}
_TILES = (
    _tile(128, 256, 32, 2, 4, pair=1, overlap=1, band=4),
    _tile(128, 128, 32, 2, 2, overlap=1, band=8),
    _tile(64, 128, 64, 2, 2, overlap=1),
    _tile(32, 64, 64, 2, 2, overlap=1),
    _tile(64, 64, 32, 2, 2),
    _tile(64, 64, 16, 2, 2, shared_a=0, shared_b=0),
    _tile(32, 32, 16, 2, 2),
)


def _starts(op: Operation, environment: Environment) -> list[Params]:
    if environment.webgpu is None or min(op.m, op.n, op.k) < 16:
        return []
    configs = sorted(environment.webgpu.matrix_configs, key=lambda c: -c.m * c.n * c.k)
    lanes = environment.webgpu.subgroup_max or 32
    return [
        {**tile, "fragment_m": c.m, "fragment_n": c.n, "fragment_k": c.k, "lanes": lanes}
        for c in [config for config in configs if _listed(config, op)][:2]
        for tile in _TILES
    ]


KERNELS = [
    Kernel(
        name="matrix",
        api="webgpu",
        version=1,
        summary="Subgroup matrices (tensor cores). Chromium offers them only behind a flag.",
        precisions=PRECISIONS,
        blueprint=_blueprint,
        params=_PARAMS,
        constraints=_CONSTRAINTS,
        presets={"nvidia": _TILES[0], "balanced": {}, "apple": {**_EIGHTS, "tile_k": 16}},
        starts=_starts,
        coupled=(("tile_m", "subgroups_m"), ("tile_n", "subgroups_n")),
    )
]
