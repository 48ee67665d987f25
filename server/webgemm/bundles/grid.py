"""The shapes at which a bundle's general part is advised. Each stands for a cell of those around it."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from webgemm.bundles.forms import Alignment
from webgemm.kernels.weights import UNIT
from webgemm.model import Operation, Variant
from webgemm.model.shape import SKINNY
from webgemm.model.tensors import round_up


class Gains(NamedTuple):
    """For which a tiling joins a kit."""

    aligned: float
    quantised: float
    ragged: float
    trans_a: float

    def least(self, layout: Operation, ragged: bool) -> float:
        usual = self.quantised if layout.quantised else self.aligned
        return self.trans_a if layout.trans_a else self.ragged if ragged else usual


@dataclass(frozen=True)
class Reach:
    """M takes the first of `rows` that it does not pass; N and K take the nearest of theirs."""

    rows: Sequence[int]
    columns: Sequence[int]
    depths: Sequence[int]
    least_gains: Gains
    least_guessed_gains: Gains
    """The same where speeds are guessed, so that a gain must be larger to be believed."""

    def shapes(self, layout: Operation, ragged: bool) -> list[Operation]:
        """In the order in which `shapeAt` of static/bundle/ranking.js counts them."""
        return [
            layout.but(m=m, n=max(1, n - ragged), k=round_up(k - ragged, layout.depth_multiple))
            for m, n, k in product(self.rows, self.columns, self.depths)
        ]

    def somewhere_in(self, op: Operation) -> Operation:
        """A shape from its cell, always the same. Half are round, as most applications' are."""
        rng = random.Random(f"{op.m} {op.n} {op.k}")
        below, coarsely = max((top for top in self.rows if top < op.m), default=0), rng.random() < 0.5
        m, n, k = (
            _rounded(low * (high / low) ** rng.random(), coarsely or op.quantised)
            for low, high in ((below + 1, op.m), _span(self.columns, op.n), _span(self.depths, op.k))
        )
        k = round_up(k, max(op.depth_multiple, 1 if op.k % 4 else 4))
        # With no check, as the last cells reach past the largest operation.
        return op.model_copy(update={"m": m, "n": n if op.n > SKINNY else op.n, "k": k})


def _span(axis: Sequence[int], size: int) -> tuple[float, float]:
    """Half way, in ratio, to each neighbour of the nearest."""
    padded = [axis[0], *axis, 2 * axis[-1]]
    place = min(range(len(axis)), key=lambda place: abs(math.log(axis[place] / size)))
    before, own, after = padded[place : place + 3]
    return math.sqrt(before * own), math.sqrt(own * after)


def _rounded(size: float, coarsely: bool) -> int:
    step = 1 << max(0, int(size).bit_length() - 3) if coarsely else 1
    return round_up(round(size), step)


WIDE = Reach(
    rows=(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 32768),
    columns=(1, 4, 16, 64, 256, 1024, 4096, 16384),
    depths=(8, 64, 256, 1024, 4096, 16384),
    least_gains=Gains(0.0004, 0.0001, 0.0013, 0.009),
    least_guessed_gains=Gains(0.012, 0.012, 0.03, 0.03),
)
COMPACT = Reach(
    rows=(1, 8, 1024),
    columns=(1024,),
    depths=(256, 4096),
    least_gains=Gains(0.01, 0.01, 0.01, 0.03),
    least_guessed_gains=Gains(0.1, 0.1, 0.1, 0.3),
)


def alignments_of(variant: Variant) -> list[Alignment]:
    """A shape takes the first that fits it. Only the very first takes the advice for aligned sizes."""
    whole = max(UNIT if variant.quantised else 4, variant.depth_multiple)
    return [Alignment(n, k) for k in dict.fromkeys((whole, variant.depth_multiple)) for n in (4, 1)]


def roughly(op: Operation) -> Operation:
    """Where a GPU's size is a guess, a finer grid would only take longer to rank."""
    short, depth = -op.k % 4, next((k for k in (64, 1024) if op.k <= 2 * k), 4096)
    rows = 2 * op.m if op.m in (128, 512, 2048) else min(op.m, 4096)
    columns = next((n for n in (1, 4, 16, 64, 256, 1024) if op.n <= n), 4096)
    rough = op.but(m=rows, n=max(1, columns - -op.n % 4), k=round_up(depth - short, op.depth_multiple))
    return rough.but(trans_b=False) if _is_tall(rough) else rough


def _is_tall(op: Operation) -> bool:
    return op.n <= SKINNY and op.n < op.m


def ranked_as(op: Operation) -> Operation:
    """Which way A lies counts only beside a few columns; which way B does, only if it is small or aligned."""
    if _is_tall(op):
        return op.but(trans_b=op.trans_b and not op.trans_a)
    return op.but(trans_a=False, trans_b=op.trans_b and (op.m <= SKINNY or op.n % 4 == 0))
