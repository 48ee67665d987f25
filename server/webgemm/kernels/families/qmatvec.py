"""A few rows times quantised weights, which are read once."""

from dataclasses import replace

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting, thread_range
from webgemm.kernels.families.quantised import SPLIT_K, STAGED_UNIT_BYTES, inputs
from webgemm.kernels.operands import Passes, operands
from webgemm.kernels.sizes import usual
from webgemm.kernels.timing import Cut, rows_at_once, shared_out
from webgemm.kernels.weights import UNIT, layout_of
from webgemm.model import ALL_FIELDS, Operation, Params
from webgemm.model.tensors import ceil_div, round_up

_TEAMS = (1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 28, 32, 56, 64, 112, 128)
"""Models' depths are powers of two times 3 or 7, and a team with nothing left to read is wasted."""
_MOST_SHARED_ROWS = 64


class SharedA:
    """A sharer's room in shared memory, in vectors of `width`. It holds a unit of each row, and then sums."""

    def __init__(self, p: Setting, rows: int, *, whole: bool) -> None:
        self.width = 4 if whole or rows > 2 else rows
        self.vectors = ceil_div(rows, self.width)
        staged = rows * STAGED_UNIT_BYTES // 16 if whole else self.vectors * UNIT
        self.pieces: int = p.lanes * p.teams * (rows if whole else self.vectors * UNIT // 4)
        self.round: int = p.column_lanes * min(p.columns, max(1, (16 if whole else UNIT) // p.column_lanes))
        self.length = max(staged, self.vectors * self.round) + 1
        self.bytes = round_up(p.lanes * p.teams * self.length * self.width * 4, 16)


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
    turns, parts = shared_out(ceil_div(op.k, UNIT * p.lanes * p.teams * p.unroll), p.split_k)
    in_fours = op.storage == "columns" and p.columns % 4 == 0 and op.n % 4 == 0
    weights = replace(layout_of(op), in_fours=in_fours)
    room = SharedA(p, rows, whole=op.precision == "i8")
    context = {"a": operands(op)[0], "weights": weights, "rows": rows, "room": room}
    multiply = Dispatch(
        label="multiply",
        template="wgsl/qmatvec.wgsl.j2",
        context=context | {"turns": turns, "parts": parts},
        bindings=(*inputs(passes), "c" if parts == 1 else "partials"),
        threads=_threads(p),
        groups=ceil_div(op.m, rows) * ceil_div(op.n, p.columns * p.column_lanes) * parts,
        shared_bytes=room.bytes if p.shared_a else 4 * (p.columns + rows) * _threads(p),
    )
    return passes.finish(multiply, parts=parts)


# Lanes, column lanes, teams, columns and unroll.
_ONE_ROW = (
    *(
        (4, 4, 28, 4, 4),
        (4, 4, 28, 4, 1),
        (4, 4, 16, 4, 1),
        (4, 2, 16, 4, 1),
        (4, 2, 32, 4, 1),
        (4, 4, 12, 4, 2),
    ),
    *((4, 4, 8, 4, 1), (4, 4, 8, 4, 2), (8, 8, 14, 4, 1), (32, 1, 8, 8, 1), (8, 4, 4, 2, 1)),
)
_SEVERAL_ROWS = (
    *((1, 4, 8, 4, 1), (1, 4, 8, 8, 1), (1, 4, 32, 4, 1), (1, 4, 56, 4, 1)),
    *((2, 2, 32, 8, 1), (2, 4, 16, 4, 1), (8, 4, 4, 2, 1)),
)
# Where B is K by N, it is adjacent columns that lie together.
_ACROSS = ((1, 32, 8, 4, 1), (1, 16, 16, 4, 1), (1, 8, 32, 4, 1), (1, 8, 8, 4, 1))


def _tilings(op: Operation) -> list[Params]:
    return [
        dict(zip(("lanes", "column_lanes", "teams", "columns", "unroll"), shape, strict=True), rows=rows)
        for rows in rows_at_once(op.m)
        for shape in (_ACROSS if op.storage == "columns" else _SEVERAL_ROWS if rows > 1 else _ONE_ROW)
    ]


def _small_tilings(op: Operation) -> list[Params]:
    """With more rows, A is most of what is loaded, so more lanes share each value of it."""
    return [
        {
            "lanes": lanes,
            "column_lanes": min(16, 32 // lanes),
            "teams": teams,
            "columns": columns,
            "rows": rows,
            "lean": 1,
        }
        for rows in rows_at_once(op.m)
        for lanes, teams in [(1, 4) if op.storage == "columns" else (8, 2) if rows == 1 else (4, 4)]
        for columns in (4, 2, 1)
    ]


def _sharing_tilings(op: Operation) -> list[Params]:
    """Fewer rows leave room to stage more of K, so a workgroup can be narrower and split K less."""
    if not 1 < op.m <= _MOST_SHARED_ROWS:
        return []
    rows = min(16, 1 << (op.m - 1).bit_length())
    lanes = 1 if op.storage == "columns" else 4 if rows <= 8 else 2
    narrow: Params = {"shared_a": 1, "rows": rows, "columns": 4, "lanes": lanes, "column_lanes": 32 // lanes}
    wide = narrow | {"lanes": 1, "column_lanes": 32, "teams": 8}
    tall = [wide | {"rows": 32, "lean": 1}] * (op.m > rows)
    return [narrow | {"teams": 8}, narrow | {"teams": 4, "lean": 1}, wide, *tall]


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
            Param("rows", (1, 2, 4, 8, 16, 32), 1, "rows of C a thread computes"),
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
                "columns times rows times unroll may be at most 64, or 128 with shared_a",
                lambda p: p.columns * p.rows * p.unroll <= 64 << p.shared_a,
            ),
            Constraint("many-rows", "over 8 rows need shared_a", lambda p: p.rows <= 8 or p.shared_a),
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
        tilings=_tilings,
        small_tilings=_small_tilings,
        unpaced=_sharing_tilings,
        cut=lambda p, op: Cut(
            min(p.rows, op.m), p.columns * p.column_lanes, UNIT * p.lanes * p.teams * p.unroll
        ),
        coupled=(("teams", "columns"), ("column_lanes", "split_k"), ("columns", "split_k")),
    ),
]
