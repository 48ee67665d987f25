"""Which settings of `qmatvec` and `qtiled` suit a shape, best first. They were found on an H200."""

from webgemm.kernels.weights import layout_of
from webgemm.model import Environment, Operation, Params
from webgemm.model.tensors import ceil_div

TEAMS = (1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 28, 32, 56, 64)
"""Models' depths are powers of two times 3 or 7, and a team with nothing left to read is wasted."""

# Past these many rows a tiled kernel, which decodes each weight once, is ahead.
_MOST_ROWS = {"f32": 24, "f16": 24, "i8": 12}
_THREADS_TO_FILL = 2**16
_GROUPS_TO_FILL = 128


def _teams(op: Operation, lanes: int, most: int, columns: int) -> int:
    """Enough for K in two turns, or else the count that wastes least."""
    units = layout_of(op).units
    allowed = [teams for teams in TEAMS if teams <= most and lanes * teams % columns == 0]
    return min(allowed, key=lambda teams: max(2, ceil_div(units, lanes * teams)) * (teams + 0.1))


def _split(threads: int, turns: int) -> int:
    split = 1
    while split < 32 and threads * split < _THREADS_TO_FILL and turns >= 3 * split:
        split *= 2
    return split


def _qmatvec(
    op: Operation, lanes: int, column_lanes: int, most_teams: int, columns: int, rows: int
) -> Params:
    teams = _teams(op, lanes, most_teams, columns)
    threads = op.batch * ceil_div(op.m, rows) * ceil_div(op.n, columns) * lanes * teams
    turns = ceil_div(layout_of(op).units, lanes * teams)
    shape = {"lanes": lanes, "column_lanes": column_lanes, "teams": teams, "columns": columns, "rows": rows}
    return {**shape, "split_k": _split(threads, turns)}


def qmatvec_starts(op: Operation, environment: Environment) -> list[Params]:
    if op.m > _MOST_ROWS.get(op.precision, 0) or not op.quantised:
        return []
    rows = min(8, 1 << (op.m - 1).bit_length())
    modest = _qmatvec(op, 8, 4, 4, 2, min(rows, 4))
    if environment.webgpu and environment.webgpu.software:
        return [_qmatvec(op, 1, 4, 2, 2, min(rows, 2)) | {"split_k": 1}, modest]
    if rows > 1:
        shapes = [(1, 4, 8, 4), (1, 4, 56, 4), (2, 2, 32, 8), (1, 8, 16, 8)]
        return [*(_qmatvec(op, *shape, rows) for shape in shapes), modest]
    few_columns = op.n * op.batch < 16 * _GROUPS_TO_FILL
    first = _qmatvec(op, 4, 2 if few_columns else 4, 28, 4, rows)
    shapes = [(8, 8, 14, 4), (32, 1, 8, 8), (4, 4, 16, 4)]
    others = [first | {"unroll": 4}, *(_qmatvec(op, *shape, rows) for shape in shapes), modest]
    # Q6_K's units take the most loads, which longer rows of lanes serve better.
    return [others[1], first, others[0], *others[2:]] if op.weights == "q6_k" else [first, *others]


def _qtiled(op: Operation, tile_m: int, tile_n: int, units: int, outputs_m: int, outputs_n: int) -> Params:
    tiles = op.batch * ceil_div(op.m, tile_m) * ceil_div(op.n, tile_n)
    threads = tiles * (tile_m // outputs_m) * (tile_n // outputs_n)
    # A thread with a large block of outputs hides waits by itself, so half as many of them fill a GPU.
    split = _split(threads * (2 if outputs_m * outputs_n >= 64 else 1), layout_of(op).units // (4 * units))
    sizes = {"tile_m": tile_m, "tile_n": tile_n, "units": units}
    return {**sizes, "outputs_m": outputs_m, "outputs_n": outputs_n, "split_k": split}


def qtiled_starts(op: Operation, environment: Environment) -> list[Params]:
    if op.m <= 4 or not op.quantised:
        return []
    if environment.webgpu and environment.webgpu.software:
        return [{"tile_m": 16, "tile_n": 32}]
    large = [(128, 128, 2, 4, 16), (128, 128, 2, 8, 8)] * (op.m >= 96)
    medium = [(64, 64, 2, 8, 4), (64, 64, 1, 8, 4)] * (op.m >= 48)
    small = [(32, 32, 2, 4, 4), (32, 64, 1, 4, 4)] if op.m > 16 else [(16, 32, 2, 4, 4), (16, 64, 1, 4, 4)]
    return [_qtiled(op, *shape) for shape in large + medium + small]
