"""The sizes, offsets and order of work that the pipelined subgroup-matrix template writes out."""

import math
from dataclasses import dataclass

from webgemm.kernels.declaration import Setting
from webgemm.kernels.families.matrix_layout import WORD_BYTES
from webgemm.kernels.operands import Operand, TileGrid, widest
from webgemm.kernels.weights import UNIT
from webgemm.model import Operation
from webgemm.model.tensors import F16, F32, ceil_div

HALVES_PER_WORD = WORD_BYTES // F16.bytes
_SUMS_PER_WORD = WORD_BYTES // F32.bytes
_WORDS_PER_BANK_ROW = 8


def turn_steps(p: Setting) -> int:
    """The K steps after which buffers and registers have the same roles again."""
    runs = (p.run_a, p.run_b)
    steps: int = max(2, p.buffers * max(runs), 2 * p.prefetch * (p.prefetch > min(runs)))
    return steps


@dataclass(frozen=True)
class Piece:
    """What each thread stages at once, a word or a unit of weights, by its distance from the thread's first."""

    number: int
    line: int
    word: int
    in_storage: int
    in_shared: int
    condition: str


class Ring:
    """One operand's shared buffers. Each holds a run: `steps` K steps, as `lines` of `words` each."""

    def __init__(
        self, operand: Operand, p: Setting, threads: int, start: int = 0, decoded: bool = False
    ) -> None:
        self.decoded = decoded
        self.piece_words = UNIT // HALVES_PER_WORD if decoded else 1
        self.operand, self.p, self.start = operand, p, start
        self.letter, self.dimension = operand.letter, operand.dimension
        self.tile: int = getattr(p, f"tile_{self.dimension}")
        self.fragment: int = getattr(p, f"fragment_{self.dimension}")
        self.patch: int = self.fragment * getattr(p, f"subgroups_{self.dimension}")
        self.fragments = self.tile // self.patch
        self.steps: int = getattr(p, f"run_{self.letter}")
        self.period: int = max(p.prefetch, self.steps)
        self.runs_a_fetch = self.period // self.steps
        self.runs_held = 2 * self.runs_a_fetch if self.runs_a_fetch > 1 else 1
        self.lines, columns = operand.oriented(self.tile, self.steps * p.tile_k)
        self.words: int = columns // HALVES_PER_WORD
        self.storage_pitch = operand.columns // HALVES_PER_WORD
        # Along K the buffers lie side by side, and so share the word that makes the pitch odd.
        side_by_side, stacked = (p.buffers, 1) if operand.along_k else (1, p.buffers)
        self.pitch: int = self.words * side_by_side | 1
        self.end: int = start + self.lines * self.pitch * stacked
        self.across = math.gcd(self.words // self.piece_words, threads)
        self.down = threads // self.across
        self.skewed = (
            not decoded and self.across < _WORDS_PER_BANK_ROW and self.down % _WORDS_PER_BANK_ROW == 0
        )
        self.alias = "Left" if self.letter == "a" else "Right"
        self.order = "row_major" if operand.along_k == (self.letter == "a") else "col_major"

    def words_to(self, outer: int, k: int, pitch: int) -> int:
        line, column = self.operand.oriented(outer, k)
        return line * pitch + column // HALVES_PER_WORD

    def place(self, outer: str, k: str, pitch: int) -> str:
        """The WGSL for `words_to`."""
        line, column = self.operand.oriented(outer, k)
        return f"{line} * {pitch}u + {column} / {HALVES_PER_WORD}u"

    @property
    def run_stride(self) -> int:
        return self.words_to(0, self.steps * self.p.tile_k, self.storage_pitch)

    def in_ring(self, step: int, outer: int = 0, k: int = 0) -> int:
        """Words from the ring's start to a position in a K step."""
        return self.words_to(outer, step % (self.p.buffers * self.steps) * self.p.tile_k + k, self.pitch)

    @property
    def pieces(self) -> list[Piece]:
        corners = [
            (y, x)
            for y in range(0, self.lines, self.down)
            for x in range(0, self.words, self.across * self.piece_words)
        ]
        return [
            Piece(
                number,
                line,
                word,
                line * self.storage_pitch + word,
                line * self.pitch + word,
                f"{self.letter}_line < {self.lines - line}u" * (line + self.down > self.lines),
            )
            for number, (line, word) in enumerate(corners)
        ]


class Tiling(TileGrid):
    """C's tiles: the first `whole` have a workgroup each, and the rest one for each of `parts` of K."""

    def __init__(self, p: Setting, op: Operation, a: Ring, b: Ring) -> None:
        super().__init__(p, op)
        self.turn_steps = turn_steps(p)
        self.turns: int = a.operand.depth // (self.turn_steps * p.tile_k)
        self.parts: int = min(p.split_k, self.turns)
        self.divided: int = 0 if self.parts == 1 else self.tiles % p.wave if p.wave else self.tiles
        self.whole = self.tiles - self.divided
        self.groups = self.whole + self.divided * self.parts
        self.tile_quads = a.tile * b.tile // 4
        self.store_width = widest(4, op.n)

        self.patches = a.fragments * b.fragments
        self.patch_quads = a.patch * b.patch // 4
        self.own_quads = ceil_div(self.patch_quads, a.across * a.down)
        self.patch_pitch = b.patch // _SUMS_PER_WORD + 2
        self.patch_words: int = p.subgroups_k * a.patch * self.patch_pitch
        period = getattr(p, "flush", 0) * 2 // (self.turn_steps * p.tile_k)
        self.flush_turns = period if self.turns > period * (1 if self.whole else self.parts) else 0
        self.shared_words = max(self.patch_words, b.end + self.patch_words * bool(self.flush_turns))
        self.patches_at_once = self.shared_words // self.patch_words
