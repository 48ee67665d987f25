"""How A and B lie in memory, and the passes that rearrange them or sum partial products."""

from dataclasses import dataclass

from webgemm.kernels.blueprint import Dispatch
from webgemm.model import Operation
from webgemm.model.tensors import ceil_div, round_up

_HELPER_THREADS = 128
# A repacking workgroup moves this many 4x4 blocks across and down, so reads and writes both come in runs.
_BLOCKS_ACROSS, _BLOCKS_DOWN = 8, 16


def widest(limit: int, *sizes: int) -> int:
    """The widest vector, up to `limit`, that divides every size."""
    return next(width for width in (4, 2, 1) if width <= limit and all(size % width == 0 for size in sizes))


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


def operands(op: Operation) -> tuple[Operand, Operand]:
    return Operand("a", op.m, op.k, not op.trans_a), Operand("b", op.n, op.k, op.trans_b)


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
    width = widest(4, op.m * op.n)
    return Dispatch(
        label="sum the parts",
        template="wgsl/sum_partials.wgsl.j2",
        context={"parts": parts, "width": width},
        bindings=("partials", "c"),
        threads=_HELPER_THREADS,
        groups=ceil_div(op.m * op.n // width, _HELPER_THREADS),
    )
