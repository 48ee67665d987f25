"""One rendering of a kernel, run at several M."""

import numpy as np
import pytest

from tests.kernels.harness import sampled_cases
from tests.kernels.test_layers import FUSED, WEIGHTS, small
from tests.kernels.test_matrix import LAYER, SMALL, operation
from webgemm.errors import InputError
from webgemm.kernels import kernels
from webgemm.kernels.any_rows import UNIFORM, open_program
from webgemm.kernels.blueprint import folded
from webgemm.kernels.symbols import Symbol
from webgemm.model import ComputePass, Operation, WebGpuProgram


def assert_right_at(device, kernel, params, op, sizes):
    opened = open_program(kernel, params, op)
    for m in sizes:

        def value(count, m=m):
            return count.at(m) if isinstance(count, Symbol) else count

        sized = op.but(m=m)
        assert {name: value(size) for name, size in opened.tensor_bytes.items()} == {
            name: tensor.bytes for name, tensor in sized.tensors().items()
        }
        passes = [
            ComputePass(
                label="",
                **{**vars(step), "groups": value(step.groups)},
                workgroups=folded(value(step.groups)),
            )
            for step in opened.passes
        ]
        buffers = {name: value(size) for name, size in opened.buffers.items()}
        program = WebGpuProgram(
            tensors=sized.tensors(), buffers=buffers, uniforms={UNIFORM: [m]}, passes=passes
        )
        device.assert_program_right(program, sized, case=f"{kernel.name} {op} at {m} {params}")


@pytest.mark.parametrize(
    ("name", "precisions", "variants"),
    [
        ("naive", ["f16"], FUSED[:2]),
        ("tiled", ["f32", "f16"], [{}, *FUSED, WEIGHTS[1]]),
        ("matvec", ["f32", "f16"], [{}, *FUSED]),
        ("rank-update", ["f32", "f16"], FUSED[:3]),
        ("qmatvec", ["f32", "i8"], WEIGHTS[:4]),
        ("qtiled", ["i8"], WEIGHTS[:4]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sampled_settings_are_right_at_any_m(lavapipe, name, precisions, variants):
    kernel = kernels()[name]
    for params, op in sampled_cases(
        lavapipe, kernel, precisions, len(variants), cheap=small, variants=variants
    ):
        assert_right_at(lavapipe, kernel, params, op, (1, 8, 71))


@pytest.mark.parametrize(
    ("name", "changes", "op"),
    [
        ("matrix-pipelined", {"teams": 2, "split_k": 2, "wave": 16}, operation(32, 72, 64, weights="q4")),
        ("matrix-pipelined", {"split_k": 2}, operation(32, 21, 50, trans_a=True, **LAYER)),
        ("split", {}, operation(32, 21, 50, "f32split", **LAYER)),
        ("split", {"teams": 2}, operation(32, 16, 32, "f32split", trans_a=True)),
    ],
    ids=str,
)
def test_subgroup_matrices_are_right_at_any_m(lavapipe, name, changes, op):
    kernel = kernels()[name]
    assert_right_at(lavapipe, kernel, kernel.resolve(SMALL | changes), op, (1, 16, 71))


def test_more_workgroups_than_one_dimension_holds(lavapipe):
    assert_right_at(lavapipe, kernels()["naive"], {}, Operation(m=1, n=1, k=1), [8 * 65535 + 3])


def test_a_kernel_that_needs_m_says_so():
    with pytest.raises(InputError, match="needs M to be known"):
        open_program(kernels()["mygemm-2"], kernels()["mygemm-2"].defaults, Operation(m=8, n=8, k=8))


def test_a_symbol_knows_what_divides_it_and_cannot_be_unrolled():
    m = Symbol.rows(5)
    assert (m * 12 % 4, bool(m * 6 % 4), (m * 12 // 4).factor) == (0, True, 3)
    assert np.array_equal([((m + 7) // 8 * 8).at(size) for size in (1, 8, 9)], [8, 8, 16])
    with pytest.raises(TypeError):
        range(m)
    with pytest.raises(TypeError):
        min(m, 4)
