"""The tunable kernel: a tile of C a workgroup, a block of it in each thread's registers."""

from dataclasses import dataclass

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting
from webgemm.kernels.families.tiled_starts import PRESETS, starts
from webgemm.kernels.operands import Operand, operands, repack, sum_partials, widest
from webgemm.model import PRECISIONS, Operation
from webgemm.model.tensors import ceil_div

_PARAMS = (
    Param("tile_m", (4, 8, 16, 32, 64, 128, 256), 64, "rows of C a workgroup computes"),
    Param("tile_n", (4, 8, 16, 32, 64, 128, 256), 64, "columns of C a workgroup computes"),
    Param("tile_k", (4, 8, 16, 32, 64), 8, "the K step: depth staged between barriers"),
    Param("outputs_m", (1, 2, 4, 8, 16), 4, "rows of C a thread computes"),
    Param("outputs_n", (1, 2, 4, 8, 16), 4, "columns of C a thread computes"),
    Param("lanes_n", (2, 4, 8, 16, 32), 8, "lane layout: width of the patch that 32 adjacent threads cover"),
    Param("vector", (1, 2, 4), 4, "widest vector loaded or stored"),
    Param("shared_a", (0, 1), 1, "stage A in shared memory"),
    Param("shared_b", (0, 1), 1, "stage B in shared memory"),
    Param("scatter", (0, 1), 0, "transpose by scalar stores to shared memory, not by narrow loads"),
    Param("pad", (0, 1), 1, "pad transposed shared rows by one vector, against bank conflicts"),
    Param("stages", (1, 2), 1, "shared buffers; two need one barrier a step"),
    Param("prefetch", (0, 1, 2), 0, "load ahead: 1 the next tile, 2 also the next values from shared memory"),
    Param("unroll", (1, 2, 4, 8, 16, 32), 4, "values of K written out in the inner loop"),
    Param("slices", (1, 2, 4, 8), 1, "teams of threads in a workgroup that share out each K step"),
    Param("split_k", (1, 2, 4, 8, 16, 32, 64), 1, "workgroups that share out K; a second pass sums them"),
    Param("band", (1, 2, 4, 8, 16), 1, "tile order: rows of tiles walked together, for the L2 cache"),
    Param("tiles_per_group", (1, 2, 4), 1, "tiles a workgroup computes in turn"),
    Param("repack", (0, 1), 0, "first copy operands that are misaligned or lie along K"),
)


def _threads(p: Setting) -> int:
    count: int = p.tile_m // p.outputs_m * (p.tile_n // p.outputs_n) * p.slices
    return count


def _staged(p: Setting) -> bool:
    return bool(p.shared_a or p.shared_b)


_CONSTRAINTS = (
    Constraint(
        "outputs-in-tile",
        "a thread's outputs must fit in the tile",
        lambda p: p.outputs_m <= p.tile_m and p.outputs_n <= p.tile_n,
    ),
    Constraint("threads", "a workgroup must have 4 to 1,024 threads", lambda p: 4 <= _threads(p) <= 1024),
    Constraint(
        "registers",
        "over 128 outputs a thread do not fit any GPU's registers",
        lambda p: p.outputs_m * p.outputs_n <= 128,
    ),
    Constraint(
        "staging-registers",
        "a thread may stage at most 64 values a step",
        lambda p: (p.tile_m * p.shared_a + p.tile_n * p.shared_b) * p.tile_k <= 64 * _threads(p),
    ),
    Constraint(
        "unroll-in-step", "unroll times slices cannot pass tile_k", lambda p: p.unroll * p.slices <= p.tile_k
    ),
    Constraint(
        "code-size",
        "over 4,096 multiply-adds in the loop take too long to compile",
        lambda p: p.outputs_m * p.outputs_n * p.unroll * p.stages <= 4096,
    ),
    Constraint(
        "staging-options",
        "stages, prefetch and scatter apply only when A or B is staged in shared memory",
        lambda p: _staged(p) or (p.stages, p.prefetch, p.scatter) == (1, 0, 0),
    ),
    Constraint("stages-prefetch", "two stages need prefetch", lambda p: p.stages == 1 or p.prefetch > 0),
    Constraint(
        "deep-prefetch",
        "prefetch=2 needs two stages, A and B both staged, and the whole K step unrolled",
        lambda p: (
            p.prefetch < 2
            or (p.stages == 2 and p.shared_a == p.shared_b == 1 and p.unroll * p.slices == p.tile_k)
        ),
    ),
)


@dataclass(frozen=True)
class Side:
    """How one operand reaches a thread's registers. The template treats A and B alike through this."""

    letter: str
    dimension: str
    operand: Operand
    tile: int
    outputs: int
    staged: bool
    width: int
    """Adjacent outputs that a thread holds as one vector."""
    load_width: int
    scatter: bool
    row_length: int
    """Vectors in one K row of the shared tile, padding included."""

    @property
    def threads(self) -> int:
        return self.tile // self.outputs

    @property
    def vectors(self) -> int:
        return self.outputs // self.width

    @property
    def piece_outer(self) -> int:
        """A piece is what one thread stages at a time: this many outer positions by `piece_depth`."""
        return 1 if self.scatter else self.width

    @property
    def piece_depth(self) -> int:
        return self.load_width if self.operand.along_k else 1


def _side(letter: str, operand: Operand, tile: int, outputs: int, staged: bool, p: Setting) -> Side:
    width = min(p.vector, outputs)
    scatter = bool(p.scatter and staged and operand.along_k)
    if not operand.along_k:
        load_width = width if operand.outer % width == 0 else 1
    elif not staged:
        load_width = widest(min(p.vector, p.unroll), operand.depth)
    else:
        # Narrower loads are better than idle threads.
        share = tile * p.tile_k // (_threads(p) * (1 if scatter else width))
        load_width = widest(max(1, min(p.vector, share)), operand.depth)
    row_length = tile // width + (p.pad if operand.along_k else 0)
    dimension = "m" if letter == "a" else "n"
    return Side(letter, dimension, operand, tile, outputs, staged, width, load_width, scatter, row_length)


def _blueprint(p: Setting, op: Operation) -> ComputeBlueprint:
    passes: list[Dispatch] = []
    buffers: dict[str, int] = {}
    inputs = []
    for operand in operands(op):
        if p.repack and (operand.along_k or operand.outer % 4):
            operand, copy = repack(operand, along_k=False)
            passes.append(copy)
            buffers[operand.name] = operand.count * op.element_bytes
        inputs.append(operand)

    steps = op.k // p.tile_k
    steps_each = ceil_div(steps, p.split_k)
    parts = ceil_div(steps, steps_each) if steps else 1
    a = _side("a", inputs[0], p.tile_m, p.outputs_m, bool(p.shared_a and steps), p)
    b = _side("b", inputs[1], p.tile_n, p.outputs_n, bool(p.shared_b and steps), p)
    tiles_m, tiles_n = ceil_div(op.m, p.tile_m), ceil_div(op.n, p.tile_n)

    value_bytes = 2 if op.precision == "f16acc" else 4
    arrays = [p.stages * p.tile_k * side.row_length * side.width for side in (a, b) if side.staged]
    arrays.append((p.slices - 1) * a.threads * b.threads * p.outputs_n)
    passes.append(
        Dispatch(
            label="multiply",
            template="wgsl/tiled.wgsl.j2",
            context={
                "a": a,
                "b": b,
                "steps": steps,
                "steps_each": steps_each,
                "parts": parts,
                "tiles_m": tiles_m,
                "tiles_n": tiles_n,
                "store_width": b.width if op.n % b.width == 0 else 1,
            },
            bindings=(a.operand.name, b.operand.name, "c" if parts == 1 else "partials"),
            threads=_threads(p),
            groups=ceil_div(tiles_m * tiles_n, p.tiles_per_group) * parts,
            shared_bytes=sum(ceil_div(values * value_bytes, 16) * 16 for values in arrays),
        )
    )
    if parts > 1:
        buffers["partials"] = parts * op.m * op.n * 4
        passes.append(sum_partials(op, parts))
    return ComputeBlueprint(passes=passes, buffers=buffers)


KERNELS = [
    Kernel(
        name="tiled",
        api="webgpu",
        version=1,
        summary="Register blocks over optional shared-memory tiles, with split-K for skinny products.",
        precisions=PRECISIONS,
        blueprint=_blueprint,
        params=_PARAMS,
        constraints=_CONSTRAINTS,
        presets=PRESETS,
        starts=starts,
        coupled=(
            ("tile_m", "outputs_m"),
            ("tile_n", "outputs_n"),
            ("tile_k", "unroll"),
            ("tile_k", "slices"),
            ("stages", "prefetch"),
            ("shared_a", "shared_b"),
        ),
    )
]
