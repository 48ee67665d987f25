"""The subgroup-matrix kernels on lavapipe, whose fragments are 8 x 8 x 8, against the float64 product."""

import pytest

from tests.kernels.harness import sampled_cases
from tests.kernels.test_layers import FUSED, WEIGHTS
from tests.kernels.test_products import EIGHTS
from webgemm.kernels import kernels
from webgemm.model import Operation

SMALL = {**EIGHTS, "lanes": 8, "tile_m": 16, "tile_n": 32, "tile_k": 8}


def quick_to_compile(p):
    """Lavapipe takes about a tenth of a second over each load and store in a shader."""
    subgroups = p["subgroups_m"] * p["subgroups_n"] * p.get("subgroups_k", 1)
    steps = max(p.get(name, 1) for name in ("run_a", "run_b", "stages"))
    sides = p["tile_m"] // p["subgroups_m"] + p["tile_n"] // p["subgroups_n"]
    return sides * p["tile_k"] * steps <= 512 * p.get("subgroups_k", 1) and sides <= 32 and subgroups <= 24


@pytest.mark.parametrize(
    ("name", "precisions", "variants"),
    [
        ("matrix", ["f16", "f16acc"], [FUSED[3], WEIGHTS[1], WEIGHTS[2]]),
        ("matrix-pipelined", ["f16"], [{}, *FUSED]),
        ("split", ["f32split"], FUSED),
    ],
    ids=["matrix", "matrix-pipelined", "split"],
)
def test_sampled_settings(lavapipe, name, precisions, variants):
    kernel, fixed = kernels()[name], {**EIGHTS, "lanes": 8}
    cases = sampled_cases(
        lavapipe, kernel, precisions, len(variants), fixed=fixed, cheap=quick_to_compile, variants=variants
    )
    assert len(cases) == len(variants)
    for params, op in cases:
        lavapipe.assert_right(kernel, params, op)


@pytest.mark.parametrize(
    "variant", [{"weights": "q8", "zero_points": True}, WEIGHTS[0], WEIGHTS[5], WEIGHTS[7]], ids=str
)
def test_weights_are_expanded(lavapipe, variant):
    kernel = kernels()["matrix-pipelined"]
    k = 200 if variant["weights"] in ("q4", "q8") else 256
    op = Operation(m=16, n=133, k=k, precision="f16", **variant)
    lavapipe.assert_right(kernel, kernel.resolve({**SMALL, "tile_n": 16, "run_a": 1}), op)


@pytest.mark.parametrize("bias", [False, True])
def test_a_batch_is_stored_directly_unless_it_needs_finishing(lavapipe, bias):
    matrix, op = kernels()["matrix"], Operation(m=32, n=64, k=16, precision="f16acc", batch=2, bias=bias)
    params = matrix.resolve({**SMALL, "shared_b": 0})
    assert ("write_strip" in matrix.render(params, op).passes[-1].source) == bias
    lavapipe.assert_right(matrix, params, op)


@pytest.mark.parametrize(("name", "precision"), [("matrix-pipelined", "f16"), ("split", "f32split")])
def test_only_the_last_wave_is_split_and_tiles_that_overlap_write_once(lavapipe, name, precision):
    kernel = kernels()[name]
    op = Operation(m=139, n=104, k=352, precision=precision, beta=1, batch=2, bias=True, activation="silu")
    params = kernel.resolve({**SMALL, "split_k": 3, "wave": 16})
    passes = [step for step in kernel.render(params, op).passes if not step.label.startswith("split")]
    assert [step.label for step in passes] == ["multiply", "sum the parts"]
    assert passes[0].groups == op.batch * (32 + 4 * 3)
    lavapipe.assert_right(kernel, params, op, pieces=2)


@pytest.mark.parametrize(("name", "precision"), [("matrix-pipelined", "f16"), ("split", "f32split")])
def test_spare_subgroups_change_nothing(lavapipe, name, precision):
    kernel = kernels()[name]
    params = kernel.resolve({**SMALL, "lanes": 16, "tile_k": 16, "subgroups_k": 2})
    lavapipe.assert_right(kernel, params, Operation(m=37, n=53, k=1100, precision=precision, beta=1))
