"""The library's shaders as programs of one product, so that a stopwatch can time them."""

from functools import cache
from types import SimpleNamespace
from typing import cast

from webgemm.advice.ranking import Ranked
from webgemm.bundles import forms
from webgemm.bundles.grid import alignments_of
from webgemm.bundles.kits import option_of
from webgemm.kernels.blueprint import folded
from webgemm.kernels.sizes import OpenSizes, Size, evaluated, tree_of
from webgemm.kernels.starts import Form
from webgemm.model import ComputePass, Operation, WebGpuProgram
from webgemm.store.settings import setting_key

_ONE = 0x3F800000
"""Alpha, as the bits of an f32."""
_rendered = cache(forms.open_rendering)


def open_program(form: Form, op: Operation) -> WebGpuProgram | None:
    """With every size in the call. None if the shader does not hold at these sizes."""
    option = option_of(Ranked(str(setting_key(form.kernel, form.params)), 1), op)
    assert option
    alignments = alignments_of(op)
    fitting = next(each for each in alignments if op.n % each.n == 0 and op.k % each.k == 0)
    layout = op.but(m=1, n=1, k=1, batch=1)
    blueprint, passes = _rendered(option.form, layout, option.form.aligned(fitting, alignments), bias=False)
    called = cast(Operation, SimpleNamespace(m=op.m, n=op.n, k=op.k, batch=op.batch, split=form.split))

    def value(count: int | Size) -> int:
        return int(evaluated(tree_of(count), called))

    sizes = blueprint.sizes
    assert isinstance(sizes, OpenSizes)
    if not all(evaluated(test, called) for test in sizes.conditions):
        return None
    return WebGpuProgram(
        tensors=dict(op.tensors()),
        buffers={name: value(size) for name, size in blueprint.scratch(sizes.op).items()},
        uniforms={"call": [op.m, op.n, op.k, op.batch, form.split, 1, op.batch, 1, op.batch, _ONE, 0, 0]},
        passes=[
            ComputePass(
                label=step.label,
                source=source,
                bindings=list(step.bindings),
                groups=value(step.groups),
                workgroups=folded(value(step.groups)),
            )
            for step, source in passes
        ],
    )
