"""Settings of `qmatvec` that are known to do well on some product and GPU."""

from webgemm.kernels.timing import rows_at_once
from webgemm.model import Operation, Params

_NAMES = ("lanes", "column_lanes", "teams", "columns", "unroll")
_MOST_ROWS, _MOST_UNSTAGED_ROWS = 128, 8

_ONE_ROW = (
    *((1, 4, 112, 4, 2), (4, 4, 28, 4, 4), (4, 2, 28, 4, 1), (8, 4, 14, 4, 4), (8, 8, 14, 4, 2)),
    *((1, 4, 32, 4, 2), (4, 4, 32, 4, 1), (4, 2, 32, 2, 1), (4, 2, 16, 4, 1), (4, 4, 12, 4, 2)),
    *((4, 4, 8, 4, 1), (16, 4, 4, 4, 2), (8, 4, 4, 2, 1)),
)
_SEVERAL_ROWS = ((2, 4, 16, 4, 1),)
# Where B is K by N, it is adjacent columns that lie together.
_ACROSS = ((1, 32, 8, 4, 1), (1, 16, 16, 4, 1), (1, 8, 32, 4, 1), (1, 8, 8, 4, 1))

# By rows. More of them leave room to stage less of K, so a workgroup is wider, and more often splits K.
_STAGED = {
    1: ((4, 4, 16, 4), (4, 2, 32, 2), (32, 4, 2, 4)),
    2: ((8, 2, 8, 8), (8, 4, 8, 4), (8, 8, 4, 4), (8, 4, 4, 2)),
    4: ((8, 4, 4, 4), (8, 4, 2, 4), (4, 8, 4, 4), (8, 4, 4, 2)),
    8: ((2, 8, 16, 4), (4, 8, 4, 4), (4, 16, 4, 4), (2, 16, 4, 4), (8, 4, 4, 2)),
    16: ((2, 16, 8, 4), (2, 16, 4, 4), (8, 16, 1, 4), (2, 32, 4, 4)),
}
# Bytes take a quarter of the room.
_STAGED_BYTES = {
    1: (),
    2: ((8, 4, 8, 4), (8, 4, 4, 2)),
    4: ((2, 2, 16, 4), (8, 4, 8, 4), (8, 4, 4, 2)),
    8: ((16, 4, 1, 4), (2, 4, 16, 4), (8, 4, 4, 2)),
    16: ((2, 4, 16, 4), (4, 4, 4, 4), (4, 8, 8, 4)),
}


def _named(shape: tuple[int, ...], **rest: int) -> Params:
    return dict(zip(_NAMES, shape, strict=False), **rest)


def tilings(op: Operation) -> list[Params]:
    staged = _STAGED_BYTES if op.precision == "i8" else _STAGED
    most = min(max(staged), 1 << (op.m - 1).bit_length())
    across = op.storage == "columns"
    heights = [most, most // 2][: 1 + (op.m > 4)] if (4 if across else 1) <= op.m <= _MOST_ROWS else []
    unstaged = _ACROSS if across else _SEVERAL_ROWS if op.m > 1 else _ONE_ROW
    return [
        *(_named(shape, rows=most) for shape in unstaged if op.m <= _MOST_UNSTAGED_ROWS),
        *(_named(shape, rows=rows, shared_a=1) for rows in heights for shape in staged[rows]),
    ]


def small_tilings(op: Operation) -> list[Params]:
    """With more rows, A is most of what is loaded, so more lanes share each value of it."""
    found: list[Params] = []
    for rows in rows_at_once(op.m):
        lanes, teams = (1, 4) if op.storage == "columns" else (8, 2) if rows == 1 else (4, 4)
        found += [_named((lanes, min(16, 32 // lanes), teams, c), rows=rows, lean=1) for c in (4, 2, 1)]
        found += [_named((2, 16, 4, 2), rows=rows, lean=1, shared_a=1)] * (rows >= 4)
    return found
