"""f32 on tensor cores: each value as two f16 halves, after Ootomo and Yokota (2022)."""

from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.declaration import Constraint, Kernel, Param, Setting
from webgemm.kernels.families import matrix_pipelined as pipelined
from webgemm.kernels.families.matrix import on_listed_fragments
from webgemm.kernels.families.matrix_ring import HALVES_PER_WORD, turn_steps
from webgemm.kernels.operands import Operand, Passes, operands, widest
from webgemm.model import FUSED_FIELDS, Environment, Operation, Params
from webgemm.model.tensors import F16, F32, ceil_div, round_up

_PARAMS = (
    *pipelined.PARAMS,
    Param("flush", (0, 256, 512, 1024), 512, "values of K after which a sum leaves the tensor cores"),
    Param("sweep_threads", (128, 256, 512, 1024), 256, "threads that split an operand that lies across K"),
    Param("sweep_width", (8, 16, 32, 64), 16, "rows of A or columns of B that they take"),
)

_CONSTRAINTS = (
    *pipelined.CONSTRAINTS,
    Constraint(
        "one-fragment-deep",
        "a K step must give each subgroup exactly one fragment's depth",
        lambda p: p.tile_k == p.subgroups_k * p.fragment_k,
    ),
    Constraint(
        "flush-in-time",
        "one fragment is flushed a turn, and all must be within flush",
        lambda p: not p.flush or pipelined.patches(p) * turn_steps(p) * p.tile_k <= 2 * p.flush,
    ),
)


def _halved(passes: Passes, p: Setting, source: Operand, tile: int) -> Operand:
    """Adds the pass that scales and splits an operand. The result is twice as deep."""
    outer = max(tile, round_up(source.outer, HALVES_PER_WORD))
    depth = round_up(source.depth, turn_steps(p) * p.tile_k // 2)
    target = Operand(f"{source.name}_halves", outer, 2 * depth, source.along_k)
    exponents = f"{source.name}_exponents"
    if source.along_k:
        lines, threads = 1, min(256, round_up(depth // 4, 32))
        stride = 4 * threads
    else:
        lines, threads = p.sweep_width, p.sweep_threads
        stride = 4 * threads // lines
    passes.buffers |= {target.name: target.count * F16.bytes, exponents: outer * F32.bytes}
    passes.steps.append(
        Dispatch(
            label=f"split {source.name.upper()}",
            template="wgsl/split.wgsl.j2",
            context={
                "source": source,
                "target": target,
                "width": widest(4, source.columns),
                "lines": lines,
                "stride": stride,
            },
            bindings=(source.name, target.name, exponents),
            threads=threads,
            groups=ceil_div(outer, lines),
            shared_bytes=lines * F32.bytes,
            preparation=True,
        )
    )
    return target


def _blueprint(p: Setting, op: Operation) -> ComputeBlueprint:
    passes = Passes(op)
    a, b = operands(op)
    left, right = _halved(passes, p, a, p.tile_m), _halved(passes, p, b, p.tile_n)
    return pipelined.multiplied(passes, p, left, right, "a_exponents", "b_exponents")


def _starts(op: Operation, environment: Environment) -> list[Params]:
    return on_listed_fragments([{}], op, "f16", environment)


KERNELS = [
    Kernel(
        name="split",
        api="webgpu",
        version=1,
        summary="f32 on subgroup matrices: each value as two f16 halves, and three products for one.",
        precisions=("f32split",),
        blueprint=_blueprint,
        params=_PARAMS,
        constraints=_CONSTRAINTS,
        presets={"nvidia": {"tile_m": 128, "tile_n": 256, "subgroups_n": 4, "run_a": 4}},
        starts=_starts,
        coupled=(("tile_m", "subgroups_m"), ("tile_n", "subgroups_n"), ("tile_k", "subgroups_k")),
        credit="After Hiroyuki Ootomo and Rio Yokota (2022).",
        implements=FUSED_FIELDS,
    )
]
