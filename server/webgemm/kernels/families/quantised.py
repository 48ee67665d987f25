"""What `qmatvec` and `qtiled` share. Both decode quantised weights a unit at a time."""

from webgemm.kernels.blueprint import Dispatch
from webgemm.kernels.declaration import Param
from webgemm.kernels.operands import Passes, operands
from webgemm.kernels.weights import UNIT, layout_of
from webgemm.model.tensors import ceil_div

SPLIT_K = Param("split_k", (1, 2, 4, 8, 16, 32), 1, "workgroups that share out K; a second pass sums them")
_QUANTISING_THREADS = 128


def inputs(passes: Passes) -> tuple[str, ...]:
    """The bindings that a product reads, after a pass that quantises A if the precision asks for it."""
    op = passes.op
    if op.precision != "i8":
        return "a", "b"
    weights = layout_of(op)
    units = op.m * weights.units
    passes.buffers |= {"a_codes": units * UNIT, "a_factors": units * 4 * weights.integer_factors}
    passes.steps.append(
        Dispatch(
            label="quantise A",
            template="wgsl/quantise.wgsl.j2",
            context={"a": operands(op)[0]},
            bindings=("a", "a_codes", "a_factors"),
            threads=_QUANTISING_THREADS,
            groups=ceil_div(units, _QUANTISING_THREADS),
            preparation=True,
        )
    )
    return "a_codes", "a_factors", "b"
