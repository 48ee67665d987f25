"""Many rows times quantised weights, in 8-bit integers."""

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting, thread_range
from webgemm.kernels.families.quantised import SPLIT_K, inputs
from webgemm.kernels.operands import Passes, TileGrid
from webgemm.kernels.timing import Cut, shared_out
from webgemm.kernels.weights import UNIT
from webgemm.model import ALL_FIELDS, Operation, Params
from webgemm.model.tensors import ceil_div

_STAGED_UNIT_BYTES = 48


def _threads(p: Setting) -> int:
    count: int = p.tile_m // p.outputs_m * (p.tile_n // p.outputs_n)
    return count


def _blueprint(p: Setting, op: Operation) -> ComputeBlueprint:
    passes, grid = Passes(op), TileGrid(p, op)
    read = inputs(passes)
    steps, parts = shared_out(ceil_div(op.k, UNIT * p.units), passes.afforded_split(p.split_k))
    multiply = Dispatch(
        label="multiply",
        template="wgsl/qtiled.wgsl.j2",
        context={"grid": grid, "steps": steps, "parts": parts},
        bindings=(*read, "c" if parts == 1 else "partials"),
        threads=_threads(p),
        groups=grid.tiles * parts,
        shared_bytes=2 * p.units * (p.tile_m + p.tile_n) * _STAGED_UNIT_BYTES,
    )
    return passes.finish(multiply, parts=parts)


def _tilings(*shapes: tuple[int, ...], **rest: int) -> list[Params]:
    names = ("tile_m", "tile_n", "units", "outputs_m", "outputs_n")
    return [dict(zip(names, shape, strict=True), **rest) for shape in shapes]


_TILINGS = _tilings(
    *((128, 128, 2, 4, 16), (128, 128, 2, 8, 8), (64, 64, 2, 8, 4), (64, 64, 1, 8, 4)),
    *((32, 32, 2, 4, 4), (16, 32, 2, 4, 4)),
)
# A GPU with no instruction for the dot product holds each of a thread's rows as 32 separate values.
_SMALL_TILINGS = _tilings(
    *((64, 64, 1, 4, 4), (64, 64, 1, 2, 8), (32, 64, 1, 2, 4), (32, 32, 1, 2, 2)),
    *((32, 64, 1, 1, 8), (32, 32, 1, 1, 4), (16, 32, 1, 1, 2)),
    lean=1,
)

KERNELS = [
    Kernel(
        name="qtiled",
        api="webgpu",
        version=1,
        summary="Many rows times quantised weights, in 8-bit integer dot products.",
        precisions=("i8",),
        any_size=True,
        implements=ALL_FIELDS,
        needs=("weights",),
        blueprint=_blueprint,
        params=(
            Param("tile_m", (8, 16, 32, 64, 128, 256), 32, "rows of C a workgroup computes"),
            Param("tile_n", (16, 32, 64, 128, 256), 64, "columns of C a workgroup computes"),
            Param("units", (1, 2, 4), 1, "the K step, in units of 32 values"),
            Param("outputs_m", (1, 2, 4, 8), 4, "rows of C a thread computes"),
            Param("outputs_n", (1, 2, 4, 8, 16), 4, "columns of C a thread computes"),
            SPLIT_K,
            Param("band", (1, 2, 4, 8), 1, "tile order: rows of tiles walked together, for the L2 cache"),
            Param("lean", (0, 1), 0, "stage the next step before multiplying, in fewer registers"),
        ),
        constraints=(
            thread_range(_threads, fewest=16),
            Constraint(
                "staging-registers",
                "a thread may stage at most 6 units a step",
                lambda p: (p.tile_m + p.tile_n) * p.units <= 6 * _threads(p),
            ),
            Constraint(
                "code-size",
                "outputs times units may be at most 256",
                lambda p: p.outputs_m * p.outputs_n * p.units <= 256,
            ),
        ),
        on_a_cpu=lambda op: [{"tile_m": 16, "tile_n": 32}],
        tilings=lambda op: _TILINGS,
        small_tilings=lambda op: _SMALL_TILINGS,
        cut=lambda p, op: Cut(p.tile_m, p.tile_n, UNIT * p.units),
        coupled=(("tile_m", "outputs_m"), ("tile_n", "outputs_n")),
    ),
]
