"""The tunable kernel: a tile of C a workgroup, a block of it in each thread's registers."""

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting, thread_range
from webgemm.kernels.families.tiled_layout import Layout, Side, workgroup_threads
from webgemm.kernels.families.tilings import PANEL, PRESETS, on_a_cpu, small_tilings, tilings
from webgemm.kernels.operands import Operand, Passes, operands
from webgemm.kernels.timing import Cut
from webgemm.kernels.weights import RUN
from webgemm.model import ALL_FIELDS, FLOAT_PRECISIONS, Operation
from webgemm.model.shape import SKINNY

_PARAMS = (
    Param("tile_m", (4, 8, 16, 32, 64, 128, 256), 64, "rows of C a workgroup computes"),
    Param("tile_n", (4, 8, 16, 32, 64, 128, 256), 64, "columns of C a workgroup computes"),
    Param("tile_k", (4, 8, 16, 32, 64), 8, "the K step: depth staged between barriers"),
    Param("outputs_m", (1, 2, 4, 8, 16), 4, "rows of C a thread computes"),
    Param("outputs_n", (1, 2, 4, 8, 16), 4, "columns of C a thread computes"),
    Param("lanes_n", (2, 4, 8, 16, 32), 8, "lane layout: width of the patch that 32 adjacent threads cover"),
    Param("vector", (1, 2, 4, RUN), 4, "widest vector loaded or stored; past 4 only of quantised weights"),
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
    Param("repack", (0, 1), 0, "first copy dense operands that are misaligned or lie along K"),
)


def _staged(p: Setting) -> bool:
    return bool(p.shared_a or p.shared_b)


_CONSTRAINTS = (
    Constraint(
        "outputs-in-tile",
        "a thread's outputs must fit in the tile",
        lambda p: p.outputs_m <= p.tile_m and p.outputs_n <= p.tile_n,
    ),
    thread_range(workgroup_threads, fewest=4),
    Constraint(
        "registers",
        "over 128 outputs a thread do not fit any GPU's registers",
        lambda p: p.outputs_m * p.outputs_n <= 128,
    ),
    Constraint(
        "staging-registers",
        "a thread may stage at most 64 values a step",
        lambda p: (p.tile_m * p.shared_a + p.tile_n * p.shared_b) * p.tile_k <= 64 * workgroup_threads(p),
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
    Constraint(
        "whole-runs",
        f"vector={RUN} needs B staged, and a tile_k of at least as much",
        lambda p: p.vector < RUN or (p.shared_b and p.tile_k >= RUN),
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


def _blueprint(p: Setting, op: Operation) -> ComputeBlueprint:
    passes = Passes(op)

    def side(operand: Operand) -> Side:
        # A copy of quantised weights would be up to 16 times their size.
        weights = operand.name == "b" and op.quantised
        if (
            p.repack
            and (operand.along_k or operand.outer % 4)
            and not weights
            and passes.affords_copy(operand)
        ):
            operand = passes.repack(operand, along_k=False)
        return Side(operand, p, op)

    a, b = map(side, operands(op))
    layout = Layout(p, op, a, b, passes.afforded_split(p.split_k))
    multiply = Dispatch(
        label="multiply",
        template="wgsl/tiled.wgsl.j2",
        context={"a": a, "b": b, "layout": layout},
        bindings=(a.operand.name, b.operand.name, "c" if layout.parts == 1 else "partials"),
        threads=workgroup_threads(p),
        groups=layout.groups_each * layout.parts,
        shared_bytes=layout.shared_bytes,
    )
    return passes.finish(multiply, parts=layout.parts)


KERNELS = [
    Kernel(
        name="tiled",
        api="webgpu",
        version=1,
        summary="Register blocks over optional shared-memory tiles, with split-K for skinny products.",
        precisions=FLOAT_PRECISIONS,
        any_size=True,
        implements=ALL_FIELDS,
        blueprint=_blueprint,
        params=_PARAMS,
        constraints=_CONSTRAINTS,
        presets=PRESETS,
        tilings=tilings,
        small_tilings=small_tilings,
        on_a_cpu=on_a_cpu,
        suggest=lambda op, environment: [PRESETS[name] for name in PANEL if min(op.m, op.n) > SKINNY],
        cut=lambda p, op: Cut(p.tile_m, p.tile_n, p.tile_k),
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
