"""Kernels for products that memory limits: a matrix times a few vectors, and an update of low rank."""

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting
from webgemm.kernels.operands import Passes, operands, widest
from webgemm.kernels.symbols import usual
from webgemm.model import FUSED_FIELDS, Environment, Operation, Params
from webgemm.model.tensors import ceil_div

_MOST_VECTORS = 16
_FENCED_LOADS = 8
"""Compilers keep fewer than this in flight by themselves."""
_WRITTEN_OUT_LOADS = 32
"""With no loop around a thread's loads, one turn's overlap the next one's."""
_HELD_DEPTH = 32
"""Rows of B that a thread of the rank update keeps in registers."""


def _matvec(p: Setting, op: Operation) -> ComputeBlueprint:
    a, b = operands(op)
    thin, wide = (a, b) if usual(op.m) <= op.n else (b, a)
    width = widest(4, wide.columns)
    # `lanes` threads lie side by side along the wide operand's rows, whichever way those run.
    depth_threads = p.lanes if wide.along_k else p.threads // p.lanes
    outputs_each, depth_each = (p.outputs, width) if wide.along_k else (width, widest(p.unroll, op.k))
    runs = p.unroll if wide.along_k else p.unroll // depth_each
    outputs = p.threads // depth_threads * outputs_each
    stride = depth_threads * depth_each * runs
    turns = ceil_div(ceil_div(op.k, stride), p.split_k)
    parts = ceil_div(op.k, turns * stride)
    vectors = min(p.vectors, usual(thin.outer))
    multiply = Dispatch(
        label="multiply",
        template="wgsl/matvec.wgsl.j2",
        context={
            "thin": thin,
            "wide": wide,
            "width": width,
            "depth_threads": depth_threads,
            "outputs_each": outputs_each,
            "depth_each": depth_each,
            "runs": runs,
            "turns": turns,
            "fenced": p.unroll >= _FENCED_LOADS,
            "written_out": turns * p.unroll * vectors <= _WRITTEN_OUT_LOADS,
            "overhangs": wide.outer % outputs,
            "gathered_rows": 1 << (depth_threads.bit_length() - 1) // 2,
            "parts": parts,
            "vectors": vectors,
            "tiles": ceil_div(wide.outer, outputs),
        },
        bindings=("a", "b", "c" if parts == 1 else "partials"),
        threads=p.threads,
        groups=ceil_div(wide.outer, outputs) * ceil_div(thin.outer, vectors) * parts,
        shared_bytes=p.threads * outputs_each * 4,
    )
    return Passes(op).finish(multiply, parts=parts)


_MANY_THREADS: list[Params] = [{"threads": 1024, "unroll": 8}, {"threads": 512, "unroll": 16}, {"unroll": 16}]
_FEW_THREADS: list[Params] = [{"unroll": 16}, {"threads": 512, "unroll": 16}, {"threads": 512, "unroll": 8}]


def _matvec_starts(op: Operation, environment: Environment) -> list[Params]:
    if min(op.m, op.n) > _MOST_VECTORS:
        return []
    vectors = 1 << (min(op.m, op.n) - 1).bit_length()
    wide = operands(op)[op.m <= op.n]
    if environment.webgpu and environment.webgpu.software:
        # A CPU renderer pays for every thread that a barrier stops, and compiles unrolled loops slowly.
        return [{"threads": 32, "lanes": 4 if wide.along_k else 32, "vectors": vectors}]
    shapes: list[Params] = (
        [
            {"lanes": 128, "threads": 128, "outputs": 2},
            {"lanes": 32, "threads": 128},
            {"lanes": 16, "outputs": 4},
        ]
        if wide.along_k
        else [
            # The more vectors, the more registers a thread needs, and the fewer threads a core holds.
            *(_MANY_THREADS if vectors == 1 else _FEW_THREADS),
            {"threads": 512, "lanes": 4},
            {"lanes": 32, "split_k": 16},
            {},
        ]
    )
    return [{**shape, "vectors": vectors} for shape in shapes]


def _rank_update(p: Setting, op: Operation) -> ComputeBlueprint:
    a, b = operands(op)
    width = widest(4, op.n)
    held = min(op.k, _HELD_DEPTH)
    rows = p.threads // p.lanes * p.rows
    across = ceil_div(op.n, p.lanes * width)
    multiply = Dispatch(
        label="update",
        template="wgsl/rank_update.wgsl.j2",
        context={
            "a": a,
            "b": b,
            "width": width,
            "held": held,
            "b_width": widest(4, op.k) if b.along_k else width,
            "groups_across": across,
        },
        threads=p.threads,
        groups=across * ceil_div(op.m, rows),
        shared_bytes=rows * ceil_div(held, 4) * 16,
    )
    return ComputeBlueprint(passes=[multiply])


def _rank_update_starts(op: Operation, environment: Environment) -> list[Params]:
    suited = op.k <= _HELD_DEPTH and min(op.m, op.n) > _MOST_VECTORS
    return (
        [{}, {"rows": 8, "unroll": 4}, {"rows": 32, "unroll": 4}, {"lanes": 128, "rows": 32}]
        if suited
        else []
    )


_LANES_FIT = Constraint("lanes-in-group", "lanes cannot pass threads", lambda p: p.lanes <= p.threads)

KERNELS = [
    Kernel(
        name="matvec",
        api="webgpu",
        version=2,
        summary="A matrix times a few vectors: it is read once, by threads that share out K.",
        precisions=("f32", "f16"),
        any_rows=True,
        implements=FUSED_FIELDS,
        blueprint=_matvec,
        params=(
            Param("threads", (32, 64, 128, 256, 512, 1024), 256, "threads a workgroup"),
            Param(
                "lanes", (2, 4, 8, 16, 32, 64, 128, 256), 8, "threads side by side along the matrix's rows"
            ),
            Param("outputs", (1, 2, 4), 1, "rows of the matrix a thread takes, where they run along K"),
            Param("vectors", (1, 2, 4, 8, 16), 1, "vectors a workgroup multiplies at once"),
            Param("unroll", (1, 2, 4, 8, 16), 4, "loads a thread has in flight"),
            Param("split_k", (1, 2, 4, 8, 16, 32), 1, "workgroups that share out K; a second pass sums them"),
        ),
        constraints=(
            _LANES_FIT,
            Constraint(
                "code-size",
                "outputs times vectors times unroll may be at most 256",
                lambda p: p.outputs * p.vectors * p.unroll <= 256,
            ),
        ),
        starts=_matvec_starts,
        coupled=(("threads", "lanes"), ("lanes", "split_k")),
    ),
    Kernel(
        name="rank-update",
        api="webgpu",
        version=1,
        summary="For small K: B stays in registers while rows of C stream past.",
        precisions=("f32", "f16"),
        any_rows=True,
        implements=FUSED_FIELDS,
        blueprint=_rank_update,
        params=(
            Param("threads", (32, 64, 128, 256, 512), 128, "threads a workgroup"),
            Param("lanes", (8, 16, 32, 64, 128, 256), 32, "threads side by side along a row of C"),
            Param("rows", (2, 4, 8, 16, 32, 64), 16, "rows of C a thread updates"),
            Param("unroll", (1, 2, 4, 8), 2, "rows it has in flight"),
        ),
        constraints=(
            _LANES_FIT,
            Constraint("unroll-in-rows", "unroll cannot pass rows", lambda p: p.unroll <= p.rows),
        ),
        starts=_rank_update_starts,
        coupled=(("threads", "lanes"),),
    ),
]
