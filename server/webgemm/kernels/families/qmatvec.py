"""A few rows times quantised weights, which are read once."""

from dataclasses import replace

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting, thread_range
from webgemm.kernels.families.qmatvec_tilings import small_tilings, tilings
from webgemm.kernels.families.quantised import SPLIT_K, inputs
from webgemm.kernels.operands import Passes, operands
from webgemm.kernels.sizes import usual
from webgemm.kernels.timing import Cut, rows_at_once, shared_out
from webgemm.kernels.weights import UNIT, layout_of
from webgemm.model import ALL_FIELDS, Operation
from webgemm.model.tensors import ceil_div

_TEAMS = (1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 28, 32, 56, 64, 112)
"""Models' depths are powers of two times 3 or 7, and a team with nothing left to read is wasted."""


class SharedA:
    """A sharer's room in shared memory, in vectors of `width`. It holds a unit of each row, and then sums."""

    def __init__(self, p: Setting, rows: int, op: Operation) -> None:
        whole, sharers = op.precision == "i8", p.lanes * p.teams
        self.width = 4 if whole or rows > 2 else rows
        self.vectors = ceil_div(rows, self.width)
        # For each vector of rows.
        pieces, staged = (2, 8 + layout_of(op).integer_factors) if whole else (8, UNIT)
        self.pieces: int = sharers * self.vectors * pieces
        self.round: int = p.column_lanes * min(p.columns, max(1, 4 * pieces // p.column_lanes))
        self.length = self.vectors * max(staged, self.round) + 4 // self.width
        self.bytes: int = sharers * self.length * self.width * 4


def _threads(p: Setting) -> int:
    count: int = p.lanes * p.column_lanes * p.teams
    return count


def _rows(p: Setting, op: Operation) -> int:
    if not p.shared_a:
        return int(min(p.rows, usual(op.m)))
    # 17 rows are 9 and 8, where 16 and 1 would take as long as 32.
    m = int(usual(op.m))
    return ceil_div(m, ceil_div(m, p.rows))


def _blueprint(p: Setting, op: Operation) -> ComputeBlueprint:
    passes, rows = Passes(op), _rows(p, op)
    read, depth = inputs(passes), UNIT * p.lanes * p.teams * p.unroll
    turns, parts = shared_out(ceil_div(op.k, depth), passes.afforded_split(p.split_k))
    in_fours = op.storage == "columns" and p.columns % 4 == 0 and op.n % 4 == 0
    weights = replace(layout_of(op), in_fours=in_fours)
    room = SharedA(p, rows, op)
    context = {"a": operands(op)[0], "weights": weights, "rows": rows, "room": room}
    multiply = Dispatch(
        label="multiply",
        template="wgsl/qmatvec.wgsl.j2",
        context=context | {"turns": turns, "parts": parts},
        bindings=(*read, "c" if parts == 1 else "partials"),
        threads=_threads(p),
        groups=ceil_div(op.m, rows) * ceil_div(op.n, p.columns * p.column_lanes) * parts,
        shared_bytes=room.bytes if p.shared_a else 4 * (p.columns + rows) * _threads(p),
    )
    return passes.finish(multiply, parts=parts)


KERNELS = [
    Kernel(
        name="qmatvec",
        api="webgpu",
        version=2,
        summary="A few rows times quantised weights: they are read once, by threads that share out K.",
        precisions=("f32", "f16", "i8"),
        any_size=True,
        implements=ALL_FIELDS,
        needs=("weights",),
        blueprint=_blueprint,
        params=(
            Param(
                "lanes",
                (1, 2, 4, 8, 16, 32),
                8,
                "adjacent threads that take adjacent units of 32 values of K",
            ),
            Param("column_lanes", (1, 2, 4, 8, 16, 32), 4, "sets of such threads, on other columns"),
            Param("teams", _TEAMS, 4, "sets of those, further along K"),
            Param("columns", (1, 2, 4, 8, 16), 2, "columns of C a thread computes"),
            Param("rows", (1, 2, 4, 8, 16), 1, "rows of C a thread computes"),
            Param("unroll", (1, 2, 4), 1, "units written out in the loop"),
            SPLIT_K,
            Param("lean", (0, 1), 0, "hold less of K at once, in fewer registers"),
            Param("shared_a", (0, 1), 0, "stage A in shared memory"),
        ),
        constraints=(
            thread_range(_threads, fewest=8),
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
            Constraint("many-rows", "16 rows need shared_a", lambda p: p.rows <= 8 or p.shared_a),
            Constraint(
                "staging",
                "shared_a needs unroll=1, and a column lane for every four rows",
                lambda p: not p.shared_a or (p.unroll == 1 and 4 * p.column_lanes >= p.rows),
            ),
        ),
        presets={"balanced": {}, "four-rows": {"rows": 4, "lanes": 1, "teams": 8, "columns": 4}},
        on_a_cpu=lambda op: [
            {"lanes": 1, "teams": 2, "rows": min(rows, 2)} for rows in rows_at_once(op.m)[:1]
        ],
        tilings=tilings,
        small_tilings=small_tilings,
        cut=lambda p, op: Cut(_rows(p, op), p.columns * p.column_lanes, UNIT * p.lanes * p.teams * p.unroll),
        coupled=(("teams", "columns"), ("column_lanes", "split_k"), ("columns", "split_k")),
    ),
]
