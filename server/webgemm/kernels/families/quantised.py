"""Kernels that decode quantised weights a unit at a time: for a few rows, and for many in 8-bit integers."""

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting, thread_range
from webgemm.kernels.families.quantised_starts import TEAMS, qmatvec_starts, qtiled_starts
from webgemm.kernels.operands import Passes, TileGrid, operands
from webgemm.kernels.symbols import usual
from webgemm.kernels.weights import UNIT, layout_of
from webgemm.model import ALL_FIELDS, Operation
from webgemm.model.tensors import ceil_div

_QUANTISING_THREADS = 128
_STAGED_UNIT_BYTES = 48


def _inputs(passes: Passes) -> tuple[str, ...]:
    """The bindings that a product reads, after a pass that quantises A if the precision asks for it."""
    op = passes.op
    if op.precision != "i8":
        return "a", "b"
    weights = layout_of(op)
    units = op.m * weights.units
    passes.buffers |= {"a_codes": units * UNIT, "a_factors": units * 4 * weights.integer_factors}
    passes.steps.append(
        Dispatch(
            label="quantise A",
            template="wgsl/quantise.wgsl.j2",
            context={"a": operands(op)[0]},
            bindings=("a", "a_codes", "a_factors"),
            threads=_QUANTISING_THREADS,
            groups=ceil_div(units, _QUANTISING_THREADS),
            preparation=True,
        )
    )
    return "a_codes", "a_factors", "b"


def _shared_out(op: Operation, units_a_turn: int, split_k: int) -> tuple[int, int]:
    """The turns that a workgroup takes along K, and the workgroups that then cover it."""
    whole = ceil_div(layout_of(op).units, units_a_turn)
    turns = ceil_div(whole, split_k)
    return turns, ceil_div(whole, turns)


def _qmatvec_threads(p: Setting) -> int:
    count: int = p.lanes * p.column_lanes * p.teams
    return count


def _qmatvec(p: Setting, op: Operation) -> ComputeBlueprint:
    passes = Passes(op)
    rows = min(p.rows, usual(op.m))
    turns, parts = _shared_out(op, p.lanes * p.teams * p.unroll, p.split_k)
    multiply = Dispatch(
        label="multiply",
        template="wgsl/qmatvec.wgsl.j2",
        context={"a": operands(op)[0], "rows": rows, "turns": turns, "parts": parts},
        bindings=(*_inputs(passes), "c" if parts == 1 else "partials"),
        threads=_qmatvec_threads(p),
        groups=ceil_div(op.m, rows) * ceil_div(op.n, p.columns * p.column_lanes) * parts,
        shared_bytes=4 * max(rows, p.columns) * _qmatvec_threads(p),
    )
    return passes.finish(multiply, parts=parts)


def _qtiled_threads(p: Setting) -> int:
    count: int = p.tile_m // p.outputs_m * (p.tile_n // p.outputs_n)
    return count


def _qtiled(p: Setting, op: Operation) -> ComputeBlueprint:
    passes, grid = Passes(op), TileGrid(p, op)
    steps, parts = _shared_out(op, p.units, p.split_k)
    multiply = Dispatch(
        label="multiply",
        template="wgsl/qtiled.wgsl.j2",
        context={"grid": grid, "steps": steps, "parts": parts},
        bindings=(*_inputs(passes), "c" if parts == 1 else "partials"),
        threads=_qtiled_threads(p),
        groups=grid.tiles * parts,
        shared_bytes=2 * p.units * (p.tile_m + p.tile_n) * _STAGED_UNIT_BYTES,
    )
    return passes.finish(multiply, parts=parts)


_SPLIT_K = Param("split_k", (1, 2, 4, 8, 16, 32), 1, "workgroups that share out K; a second pass sums them")

KERNELS = [
    Kernel(
        name="qmatvec",
        api="webgpu",
        version=1,
        summary="A few rows times quantised weights: they are read once, by threads that share out K.",
        precisions=("f32", "f16", "i8"),
        any_rows=True,
        implements=ALL_FIELDS,
        needs=("weights",),
        blueprint=_qmatvec,
        params=(
            Param(
                "lanes",
                (1, 2, 4, 8, 16, 32),
                8,
                "adjacent threads that take adjacent units of 32 values of K",
            ),
            Param("column_lanes", (1, 2, 4, 8, 16, 32), 4, "sets of such threads, on other columns"),
            Param("teams", TEAMS, 4, "sets of those, further along K"),
            Param("columns", (1, 2, 4, 8, 16), 2, "columns of C a thread computes"),
            Param("rows", (1, 2, 4, 8), 1, "rows of C a thread computes"),
            Param("unroll", (1, 2, 4), 1, "units written out in the loop"),
            _SPLIT_K,
        ),
        constraints=(
            thread_range(_qmatvec_threads, fewest=8),
            Constraint(
                "gathering",
                "lanes times teams must be a multiple of columns",
                lambda p: p.lanes * p.teams % p.columns == 0,
            ),
            Constraint(
                "code-size",
                "columns times rows times unroll may be at most 64",
                lambda p: p.columns * p.rows * p.unroll <= 64,
            ),
        ),
        presets={"balanced": {}, "four-rows": {"rows": 4, "lanes": 1, "teams": 8, "columns": 4}},
        starts=qmatvec_starts,
        coupled=(("teams", "columns"), ("column_lanes", "split_k"), ("columns", "split_k")),
    ),
    Kernel(
        name="qtiled",
        api="webgpu",
        version=1,
        summary="Many rows times quantised weights, in 8-bit integer dot products.",
        precisions=("i8",),
        any_rows=True,
        implements=ALL_FIELDS,
        needs=("weights",),
        blueprint=_qtiled,
        params=(
            Param("tile_m", (8, 16, 32, 64, 128, 256), 32, "rows of C a workgroup computes"),
            Param("tile_n", (16, 32, 64, 128, 256), 64, "columns of C a workgroup computes"),
            Param("units", (1, 2, 4), 1, "the K step, in units of 32 values"),
            Param("outputs_m", (1, 2, 4, 8), 4, "rows of C a thread computes"),
            Param("outputs_n", (1, 2, 4, 8, 16), 4, "columns of C a thread computes"),
            _SPLIT_K,
            Param("band", (1, 2, 4, 8), 1, "tile order: rows of tiles walked together, for the L2 cache"),
        ),
        constraints=(
            thread_range(_qtiled_threads, fewest=16),
            Constraint(
                "staging-registers",
                "a thread may stage at most 6 units a step",
                lambda p: (p.tile_m + p.tile_n) * p.units <= 6 * _qtiled_threads(p),
            ),
            Constraint(
                "code-size",
                "outputs times units may be at most 256",
                lambda p: p.outputs_m * p.outputs_n * p.units <= 256,
            ),
        ),
        starts=qtiled_starts,
        coupled=(("tile_m", "outputs_m"), ("tile_n", "outputs_n")),
    ),
]
