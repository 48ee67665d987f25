"""Which settings of `qmatvec` and `qtiled` suit a shape."""

from webgemm.model import Environment, Operation, Params

_MOST_ROWS = 16


def qmatvec_starts(op: Operation, environment: Environment) -> list[Params]:
    if op.m > _MOST_ROWS:
        return []
    rows = min(4, 1 << (op.m - 1).bit_length())
    return [{"rows": rows, "columns": 4}, {"rows": rows}]


def qtiled_starts(op: Operation, environment: Environment) -> list[Params]:
    return [{}] if op.m > 4 else []
