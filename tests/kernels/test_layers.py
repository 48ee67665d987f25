"""Batches, bias, activations and quantised weights, against the float64 product."""

import math
from itertools import product

import numpy as np
import pytest

from tests.kernels.harness import sampled_cases
from tests.kernels.reference import ACTIVATIONS
from webgemm.kernels import kernels
from webgemm.kernels.starts import starts
from webgemm.model import Environment, Operation, WebGpu

FUSED = [
    {"batch": 3, "bias": True},
    {"bias": True, "activation": "gelu"},
    {"batch": 2, "activation": "silu"},
    {"batch": 2, "bias": True, "activation": "relu"},
    {"activation": "gelu-tanh"},
]
WEIGHTS = [
    {"weights": "q4"},
    {"weights": "q4", "block": 16, "zero_points": True, "batch": 2},
    {"weights": "q4_0", "batch": 3, "bias": True},
    {"weights": "q8", "zero_points": True, "activation": "silu"},
    {"weights": "q4", "block": 16},
    {"weights": "q4_k", "batch": 2},
    {"weights": "q4", "block": 64, "zero_points": True, "bias": True},
    {"weights": "q6_k", "batch": 2, "activation": "gelu"},
    {"weights": "q8", "block": 16},
    {"weights": "q8_0"},
    {"weights": "q8", "block": 256, "batch": 2},
    {"weights": "q4", "block": 128, "zero_points": True},
]


def small(p):
    """Quick for a CPU to compile."""
    unrolled = ("outputs_m", "outputs_n", "outputs", "vectors", "unroll", "stages", "columns", "units")
    rows = p["rows"] if "columns" in p else 1
    staged = (p.get("tile_m", 0) + p.get("tile_n", 0)) * p.get("tile_k", 1)
    return rows * math.prod(p.get(name, 1) for name in unrolled) <= 8 and staged <= 512


@pytest.mark.parametrize(
    ("name", "precisions", "variants"),
    [
        ("naive", ["f32", "f16", "f16acc"], FUSED + WEIGHTS),
        ("tiled", ["f32", "f16"], FUSED + WEIGHTS),
        ("matvec", ["f32", "f16"], FUSED),
        ("rank-update", ["f32", "f16"], FUSED),
        ("qmatvec", ["f32", "f16"], WEIGHTS),
        ("qmatvec", ["i8"], WEIGHTS),
        ("qtiled", ["i8"], WEIGHTS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sampled_settings(lavapipe, name, precisions, variants):
    kernel = kernels()[name]
    cases = sampled_cases(lavapipe, kernel, precisions, len(variants), cheap=small, variants=variants)
    assert len(cases) == len(variants)
    for params, op in cases:
        lavapipe.assert_right(kernel, params, op)


@pytest.mark.parametrize("variant", WEIGHTS, ids=str)
def test_the_lean_form_is_right_at_one_row_and_at_several(lavapipe, variant):
    kernel, k = kernels()["qmatvec"], 1001 if variant["weights"] in ("q4", "q8") else 1280
    for rows in (1, 2):
        params = kernel.resolve({"lean": 1, "rows": rows, "teams": 2})
        lavapipe.assert_right(kernel, params, Operation(m=3, n=21, k=k, **variant))


@pytest.mark.parametrize(("weights", "copies"), [("q4", 1), ("dense", 2)])
def test_a_batch_is_whole_after_repacking_and_split_k_and_over_several_submits(lavapipe, weights, copies):
    tiled = kernels()["tiled"]
    params = tiled.resolve({"tile_m": 16, "tile_n": 16, "split_k": 2, "repack": 1, "unroll": 1})
    op = Operation(m=34, n=22, k=70, batch=3, bias=True, activation="gelu", weights=weights, beta=1)
    assert len(tiled.render(params, op).passes) == copies + 2
    lavapipe.assert_right(tiled, params, op, pieces=2)


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu-tanh", "silu"])
def test_an_activation_is_close_everywhere_and_finite_on_large_inputs(lavapipe, activation):
    sizes = np.concatenate([np.linspace(0, 14, 500), np.logspace(-20, 38, 200)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    op = Operation(m=1, n=len(x), k=1, activation=activation)
    inputs = {"a": np.float32(1).tobytes(), "b": x.tobytes(), "c": bytes(x.nbytes)}
    found = lavapipe.multiply(kernels()["naive"].render({}, op), op, inputs)[0]
    wide = x.astype(np.float64)
    assert (
        np.abs(found - ACTIVATIONS[activation](wide)) <= 1e-6 * np.clip(wide, np.minimum(-wide, 1), None)
    ).all()


@pytest.mark.parametrize("variant", WEIGHTS, ids=str)
@pytest.mark.parametrize("precision", ["f32", "f16", "i8"])
@pytest.mark.parametrize("m", [1, 5, 300])
def test_each_format_has_a_start_that_needs_no_feature(variant, precision, m):
    op, core = Operation(m=m, n=2048, k=2048, precision=precision, **variant), Environment(webgpu=WebGpu())
    contenders = [
        kernel for kernel in kernels().values() if kernel.role == "contender" and not kernel.refusal(op)
    ]
    begun = [(kernel, kernel.defaults | start) for kernel in contenders for start in starts(kernel, op, core)]
    assert all(kernel.contains(params) for kernel, params in begun)
    assert any(kernel.obstacle(params, op, core) is None for kernel, params in begun)


@pytest.mark.parametrize("name", ["qmatvec", "qtiled"])
def test_starts_are_in_the_space_at_any_shape(name):
    kernel = kernels()[name]
    devices = [Environment(webgpu=WebGpu(software=software)) for software in (False, True)]
    sizes = product((1, 2, 7, 12, 20, 100, 2000), (1, 384, 14336), (1, 384, 4096, 11008), devices)
    for m, n, k, device in sizes:
        for start in starts(kernel, Operation(m=m, n=n, k=k, weights="q4", precision="i8"), device):
            assert kernel.contains(kernel.defaults | start), (m, n, k, start)
