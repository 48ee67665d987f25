"""The sizes, offsets and indices that the tiled kernel's templates write out."""

from collections.abc import Iterator
from itertools import product

from webgemm.kernels.declaration import Setting
from webgemm.kernels.expressions import grouped, joined, lane, own_share, plus, widest
from webgemm.kernels.operands import Operand, TileGrid
from webgemm.kernels.sizes import comes_with_the_call, u
from webgemm.kernels.timing import shared_out
from webgemm.kernels.weights import RUN
from webgemm.model import Operation
from webgemm.model.tensors import ceil_div, round_up

_PATCH_THREADS = 32


def workgroup_threads(p: Setting) -> int:
    count: int = p.tile_m // p.outputs_m * (p.tile_n // p.outputs_n) * p.slices
    return count


def in_runs(operand: Operand, p: Setting, op: Operation) -> bool:
    """Whether these are quantised weights that threads decode a whole run at a time, as they stage them."""
    asked = (p.vector == RUN or p.repack) and p.shared_b and p.tile_k >= RUN
    weights = operand.name == "b" and op.quantised and operand.along_k
    return bool(asked and weights and op.k >= p.tile_k and op.k % RUN == 0)


class Side:
    """How one operand reaches a thread's registers. The templates treat A and B alike through this.

    A thread holds its outputs as `vectors` vectors of `width`. It stages pieces of the tile, each
    `piece_outer` positions of M or N by `piece_depth` of K, and adjacent threads take adjacent pieces.
    """

    def __init__(self, operand: Operand, p: Setting, op: Operation) -> None:
        self.operand, self.p, self.scalar = operand, p, op.arithmetic.sums.name
        self.letter, self.dimension = operand.letter, operand.dimension
        self.tile: int = getattr(p, f"tile_{self.dimension}")
        self.outputs: int = getattr(p, f"outputs_{self.dimension}")
        self.staged = bool(getattr(p, f"shared_{self.letter}") and op.k >= p.tile_k)
        self.in_runs = in_runs(operand, p, op)
        self.scatter = self.in_runs or bool(p.scatter and self.staged and operand.along_k)
        self.threads: int = self.tile // self.outputs
        self.width: int = min(p.vector, 4, self.outputs)
        self.vectors = self.outputs // self.width
        self.piece_outer = 1 if self.scatter else self.width
        self.load_width = RUN if self.in_runs else self._widest_load()
        self.load_outer, self.piece_depth = operand.oriented(1, self.load_width)
        self.pieces: int = p.tile_k // self.piece_depth * self.tile // self.piece_outer
        # One K row of the shared tile, padding included: in vectors, and in elements of the array.
        self.row_length: int = self.tile // self.width + (p.pad if operand.along_k else 0)
        self.pitch = self.row_length * self.width // self.piece_outer
        self.shared_length: int = p.stages * p.tile_k * self.pitch if self.staged else 0

    def _widest_load(self) -> int:
        p, operand = self.p, self.operand
        if not operand.along_k:
            return self.width if operand.outer % self.width == 0 else 1
        # Narrower loads are better than idle threads.
        share = self.tile * p.tile_k // (workgroup_threads(p) * self.piece_outer)
        return widest(max(1, min(p.vector, share if self.staged else p.unroll)), operand.depth)

    def _index(self, outer: str, k: str) -> str:
        """Of a load from storage. One that starts past the edge of M or N is moved inside."""
        if self.operand.outer % self.tile:
            outer = f"min({outer}, {u(self.operand.outer - self.load_outer)})"
        return self.operand.index(outer, k, self.load_width)

    @property
    def step_stride(self) -> int:
        """In loads, from one K step to the next."""
        depth: int = self.p.tile_k
        return depth * (1 if self.operand.along_k else self.operand.outer) // self.load_width

    @property
    def _pieces_across(self) -> int:
        """In one row of the tile as it is stored."""
        return self.operand.oriented(self.tile // self.piece_outer, self.p.tile_k // self.piece_depth)[1]

    @property
    def first_piece(self) -> tuple[str, str]:
        """Where in the tile a thread's first piece lies, in pieces along M or N and along K."""
        piece = own_share(self.pieces, workgroup_threads(self.p))
        return self.operand.oriented(f"{piece} / {self._pieces_across}u", f"{piece} % {self._pieces_across}u")

    def _own_pieces(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each one's distance from the thread's first, along M or N and along K, and its loads' names."""
        for i, piece in enumerate(range(0, self.pieces, workgroup_threads(self.p))):
            outer, depth = self.operand.oriented(*divmod(piece, self._pieces_across))
            loads = [f"{i}_{j}" for j in range(self.piece_outer // self.load_outer)]
            yield outer * self.piece_outer, depth * self.piece_depth, loads

    def loads(self) -> Iterator[tuple[str, str, str]]:
        """The name of each load that a thread stages, its index in the first K step, and its K there."""
        start = f"tile_{self.dimension} + {self.letter}_{self.dimension}"
        for outer, depth, loads in self._own_pieces():
            k = f"{self.letter}_k{plus(depth)}"
            for j, load in enumerate(loads):
                yield load, self._index(start + plus(outer + j), k), k

    def stores(self, stage: int) -> Iterator[tuple[int, str]]:
        """The offset and value of each element that a thread writes to the shared tile."""
        for (outer, depth, loads), d in product(self._own_pieces(), range(self.piece_depth)):
            names = [f"{self.letter}_next{load}" for load in loads]
            parts = [f"value_of({x}, {d}u)" if self.in_runs else x + lane(d, self.piece_depth) for x in names]
            row = stage * self.p.tile_k + depth + d
            yield row * self.pitch + outer // self.piece_outer, joined(parts, self.scalar)

    def output(self, v: int, j: int) -> int:
        """How far value j of a thread's vector v lies from its first output."""
        return v * self.threads * self.width + j

    def output_index(self, v: int, j: int, k: str) -> str:
        return self._index(f"first_{self.dimension}{plus(self.output(v, j))}", k)

    def from_shared(self, base: str, row: int, v: int) -> str:
        """A thread's vector v in a row of the shared tile, counted from the index <letter>_<base>."""
        x, offset = self.letter, row * self.row_length + v * self.threads
        if not self.scatter:
            return f"{x}_tile[{x}_{base}{plus(offset)}]"
        offsets = range(offset * self.width, (offset + 1) * self.width)
        return joined([f"{x}_tile[{x}_{base} * {self.width}u{plus(at)}]" for at in offsets], self.scalar)

    def from_storage(self, k: str, v: int) -> str:
        """The same vector straight from storage, at depth `k`."""
        at_k = f"{grouped(k)} % {self.piece_depth}u"
        pick = "value_of({}, {})" if self.in_runs else "{}[{}]" if self.piece_depth > 1 else "{}"
        indices = (self.output_index(v, j, k) for j in range(self.width // self.load_outer))
        return joined([pick.format(f"read_{self.operand.name}({i})", at_k) for i in indices], self.scalar)

    def from_runs(self, d: int, v: int) -> str:
        """The same vector at depth d, from runs along K that were loaded whole."""
        run, at = divmod(d, self.piece_depth)
        names = (f"{self.letter}_run{run}_{v * self.width + j}" for j in range(self.width))
        return joined([name + lane(at, self.piece_depth) for name in names], self.scalar)


class Layout(TileGrid):
    """How K is shared out among `parts` workgroups, and a tile among a workgroup's threads."""

    def __init__(self, p: Setting, op: Operation, a: Side, b: Side, split: int) -> None:
        super().__init__(p, op)
        self.steps, self.leftover = op.k // p.tile_k, op.k % p.tile_k
        simple = a.staged and b.staged and not p.prefetch and not op.quantised
        self.padded = bool(simple and comes_with_the_call(op.k) and self.leftover)
        """Whether zeros make the last step whole. With K unknown, a loop for the rest spills on Mali.

        Padding quantised weights would spill on Adreno.
        """
        if self.padded:
            self.steps, self.leftover = ceil_div(op.k, p.tile_k), 0
        self.steps_each, self.parts = shared_out(self.steps, split) if op.k >= p.tile_k else (0, 1)
        self.groups_each = ceil_div(self.tiles, p.tiles_per_group)
        self.slice_depth = p.tile_k // p.slices
        self.team = a.threads * b.threads
        self.patch_n = min(b.threads, max(p.lanes_n, _PATCH_THREADS // a.threads))
        self.patch_m = min(a.threads, _PATCH_THREADS // self.patch_n)
        self.store_width = b.width if op.n % b.width == 0 else 1
        self.handover_length = (p.slices - 1) * self.team * b.vectors
        arrays = (*(side.shared_length * side.piece_outer for side in (a, b)), self.handover_length * b.width)
        self.shared_bytes = sum(round_up(values * op.arithmetic.sums.bytes, 16) for values in arrays)
