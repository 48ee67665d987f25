"""How far a measurement of one product speaks for another."""

import math
from functools import lru_cache
from typing import Literal

from webgemm.kernels import Kernel, kernels
from webgemm.kernels.families.tiled_cost import FITTED_CORES, microseconds
from webgemm.kernels.families.tiled_starts import TILINGS, fastest_forms
from webgemm.model import Operation, Params
from webgemm.model.tensors import ceil_div

Kind = Literal["square", "few rows", "few columns", "short K"]

LIKENESS = {
    # A size up to this is thin, if the product's longest is at least `long` times it.
    "thin": 32,
    "long": 8,
    # In doublings of one size. A transpose changes which layout wins; a factor, a bias or an activation
    # touches only the last write.
    "transpose": 4.0,
    "weights": 2.0,
    "factor": 0.01,
    "outdated": 3.0,
    # What a winner on a thin product keeps of its standing: for each doubling of the thin size, and, if it
    # has no tiles, with the large operand laid the other way.
    "other_thinness": 0.8,
    "other_layout": 0.5,
    # A tiling that won with few tiles a core is likely too fine for many more.
    "enough_tiles": 4,
    "too_fine": 0.15,
    # The distance at which half of the cost model's error on a setting is still put right.
    "fading": 3.0,
}
_LAST_WRITE = ("alpha", "beta", "bias", "activation")


def kind_of(op: Operation) -> Kind:
    thinnest = min(op.m, op.n, op.k)
    if thinnest > LIKENESS["thin"] or max(op.m, op.n, op.k) < LIKENESS["long"] * thinnest:
        return "square"
    return "few rows" if op.m == thinnest else "few columns" if op.n == thinnest else "short K"


def comparable(wanted: Operation, measured: Operation) -> bool:
    """If not, the measurement is no evidence at all."""
    return (
        wanted.precision == measured.precision
        and wanted.quantised == measured.quantised
        and kind_of(wanted) == kind_of(measured)
    )


def distance(wanted: Operation, measured: Operation, outdated: bool = False) -> float:
    """How unlike two comparable operations are, in doublings of one size."""

    def differing(*names: str) -> int:
        return sum(getattr(wanted, name) != getattr(measured, name) for name in names)

    sizes = (getattr(wanted, size) / getattr(measured, size) for size in ("m", "n", "k", "batch"))
    return (
        sum(abs(math.log2(ratio)) for ratio in sizes)
        + LIKENESS["transpose"] * differing("trans_a", "trans_b")
        + LIKENESS["weights"] * differing("weights")
        + LIKENESS["factor"] * differing(*_LAST_WRITE, "block", "zero_points")
        + LIKENESS["outdated"] * outdated
    )


def is_modelled(kernel: Kernel) -> bool:
    return kernel is kernels()["tiled"]


def has_tiles(params: Params) -> bool:
    return "tile_m" in params and "tile_n" in params


def _tiles(params: Params, op: Operation) -> int:
    return op.batch * ceil_div(op.m, int(params["tile_m"])) * ceil_div(op.n, int(params["tile_n"]))


def share_inside(params: Params, op: Operation) -> float:
    """Of the tiles' area, what lies within C."""
    return op.batch * op.m * op.n / (_tiles(params, op) * int(params["tile_m"]) * int(params["tile_n"]))


@lru_cache(maxsize=8192)
def _least_time(op: Operation, cores: int) -> float:
    return microseconds(fastest_forms(TILINGS, op, cores)[0], op, cores)


def _tiles_carry(params: Params, measured: Operation, wanted: Operation, cores: int) -> float:
    before, now = (_tiles(params, op) * int(params.get("split_k", 1)) / cores for op in (measured, wanted))
    fill = min(1, now) / min(1, before) * share_inside(params, wanted) / share_inside(params, measured)
    growth = min(now, LIKENESS["enough_tiles"]) / before
    return float(min(1, fill) / max(1, growth) ** LIKENESS["too_fine"])


def _thinness_carries(measured: Operation, wanted: Operation) -> float:
    before, now = ((min(op.m, op.n, op.k) - 1).bit_length() for op in (measured, wanted))
    return 1 if kind_of(wanted) == "square" else float(LIKENESS["other_thinness"] ** abs(now - before))


def _threads_carry(measured: Operation, wanted: Operation) -> float:
    """For a kernel with no tiles, whose threads follow the large operand."""
    before, now = (op.batch * op.m * op.n / min(op.m, op.n, op.k) for op in (measured, wanted))
    layout = "trans_a" if kind_of(wanted) == "few columns" else "trans_b"
    turned = getattr(wanted, layout) != getattr(measured, layout)
    return float(LIKENESS["other_layout"] ** turned * math.sqrt(min(1, now / before)))


def carries(kernel: Kernel, params: Params, measured: Operation, wanted: Operation, cores: int) -> float:
    """How much of its standing a setting keeps on another product, where it may not fit or fill the GPU."""
    if is_modelled(kernel):
        before, now = (_least_time(op, cores) / microseconds(params, op, cores) for op in (measured, wanted))
        # On the model's own GPU, what it missed at one shape says less and less about shapes further off.
        fading = 1 + distance(wanted, measured) / LIKENESS["fading"] if cores == FITTED_CORES else 1
        kept = min(1, now / before ** (1 / fading))
    elif has_tiles(params):
        kept = _tiles_carry(params, measured, wanted, cores)
    else:
        kept = 1 if kind_of(wanted) == "square" else _threads_carry(measured, wanted)
    return kept * _thinness_carries(measured, wanted)
