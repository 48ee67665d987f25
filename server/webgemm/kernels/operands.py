"""How A, B and C's tiles lie, and the passes that rearrange them or sum partial products."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Setting
from webgemm.kernels.expressions import grouped, widest
from webgemm.kernels.sizes import kept_within, u
from webgemm.model import Operation
from webgemm.model.tensors import BUFFER_ALIGNMENT, ceil_div, round_up

T = TypeVar("T")

MOST_SCRATCH = 64_000_000
"""What a quantised product may take for speed alone. Weights are quantised where memory is short."""

_HELPER_THREADS = 128
# A repacking workgroup moves this many 4x4 blocks across and down, so reads and writes both come in runs.
_BLOCKS_ACROSS, _BLOCKS_DOWN = 8, 16


@dataclass(frozen=True)
class Operand:
    """op(A) or op(B) as `outer` by `depth` values, where outer is M or N and depth is K.

    Seen this way the two differ only in which of the dimensions is adjacent in memory.
    """

    name: str
    outer: int
    depth: int
    along_k: bool
    """Whether neighbours in K are neighbours in memory: true of a plain A and of a transposed B."""

    @property
    def rows(self) -> int:
        return self.outer if self.along_k else self.depth

    @property
    def columns(self) -> int:
        return self.depth if self.along_k else self.outer

    @property
    def count(self) -> int:
        return self.outer * self.depth

    @property
    def letter(self) -> str:
        return self.name[0]

    @property
    def dimension(self) -> str:
        return "m" if self.letter == "a" else "n"

    def oriented(self, outer: T, k: T) -> tuple[T, T]:
        """The pair as (row, column). It equally turns a (row, column) into (outer, k)."""
        return (outer, k) if self.along_k else (k, outer)

    def index(self, outer: str, k: str, width: int = 1) -> str:
        """The WGSL for an element's index, in runs of `width` values."""
        row, column = self.oriented(outer, k)
        across = f"{grouped(column)} / {width}u" if width > 1 else column
        return f"{grouped(row)} * {u(self.columns // width)} + {across}"


def operands(op: Operation) -> tuple[Operand, Operand]:
    a, b = (op.tensors()[name] for name in "ab")
    return Operand("a", op.m, op.k, not a.transposed), Operand("b", op.n, op.k, b.transposed)


class TileGrid:
    """C, cut into tiles of `p.tile_m` by `p.tile_n`."""

    def __init__(self, p: Setting, op: Operation) -> None:
        self.tiles_m, self.tiles_n = ceil_div(op.m, p.tile_m), ceil_div(op.n, p.tile_n)
        self.tiles = self.tiles_m * self.tiles_n
        self._ragged = (op.m % p.tile_m, op.n % p.tile_n)

    def inside(self, row: str, column: str) -> list[str]:
        """The tests that keep a store within C: none for an edge that no tile crosses."""
        return list(compress((f"{row} < M", f"{column} < N"), self._ragged))


def repack(
    source: Operand, *, along_k: bool, outer_multiple: int = 4, depth_multiple: int = 4
) -> tuple[Operand, Dispatch]:
    """A pass that copies an operand into scratch: transposed if need be, and padded with zeros."""
    target = Operand(
        f"{source.name}_packed",
        round_up(source.outer, max(4, outer_multiple)),
        round_up(source.depth, max(4, depth_multiple)),
        along_k,
    )
    across = ceil_div(target.columns, 4 * _BLOCKS_ACROSS)
    return target, Dispatch(
        label=f"repack {source.name.upper()}",
        template="wgsl/repack.wgsl.j2",
        context={
            "source": source,
            "target": target,
            "width": widest(4, source.columns),
            "blocks_across": _BLOCKS_ACROSS,
            "groups_across": across,
        },
        bindings=(source.name, target.name),
        threads=_BLOCKS_ACROSS * _BLOCKS_DOWN,
        groups=across * ceil_div(target.rows, 4 * _BLOCKS_DOWN),
        preparation=True,
    )


def sum_partials(op: Operation, parts: int) -> Dispatch:
    """A pass that adds `parts` f32 products, lying one after another in `partials`, into C."""
    width = widest(4, op.n)
    if not op.bias and width < 4:
        width = max(width, widest(4, op.m * op.n))
    return Dispatch(
        label="sum the parts",
        template="wgsl/sum_partials.wgsl.j2",
        context={"parts": parts, "width": width},
        bindings=("partials", "c"),
        threads=_HELPER_THREADS,
        groups=ceil_div(op.m * op.n // width, _HELPER_THREADS),
    )


class Passes:
    """Gathers a product's passes in order, with the scratch buffers that they need."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.steps: list[Dispatch] = []
        self.buffers: dict[str, int] = {}

    def _affords(self, more: int) -> bool:
        if not self.op.quantised:
            return True
        each = sum(self.buffers.values()) + round_up(more, BUFFER_ALIGNMENT)
        return kept_within(self.op.batch * each, MOST_SCRATCH)

    def affords_copy(self, source: Operand) -> bool:
        copy, _ = repack(source, along_k=False)
        return self._affords(copy.count * self.op.element_bytes)

    def afforded_split(self, asked: int) -> int:
        """Halved until its partial sums have room."""
        while asked > 1 and not self._affords(asked * self.op.m * self.op.n * 4):
            asked //= 2
        return asked

    def repack(self, source: Operand, *, along_k: bool, **multiples: int) -> Operand:
        target, copy = repack(source, along_k=along_k, **multiples)
        self.steps.append(copy)
        self.buffers[target.name] = target.count * self.op.element_bytes
        return target

    def finish(self, *steps: Dispatch, parts: int = 1, **needs: Any) -> ComputeBlueprint:
        """Adds the last passes, and one that sums their products if K was split into `parts`."""
        self.steps += steps
        if parts > 1:
            self.steps.append(sum_partials(self.op, parts))
            self.buffers["partials"] = parts * self.op.m * self.op.n * 4
        return ComputeBlueprint(passes=self.steps, buffers=self.buffers, **needs)
