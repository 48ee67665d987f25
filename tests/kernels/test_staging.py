"""Quantised products that share A, or stage B a run at a time, against the float64 product."""

import numpy as np
import pytest

from tests.kernels.reference import random_case
from tests.kernels.test_formats import assert_right
from tests.kernels.test_sizes import assert_right_across_the_class, assert_right_at
from webgemm.kernels import find_kernel
from webgemm.model import Operation
from webgemm.model.operation import precisions_for
from webgemm.model.variant import Variant
from webgemm.model.weights import WEIGHT_FORMATS

pytestmark = pytest.mark.slow

SHARED = {"shared_a": 1, "lanes": 2, "column_lanes": 8, "teams": 2, "columns": 1, "rows": 2}
TALL = SHARED | {"column_lanes": 16, "rows": 16}
RUNS = {"vector": 16, "tile_m": 8, "tile_n": 8, "tile_k": 16, "outputs_m": 2, "outputs_n": 4, "unroll": 1}
AHEAD = {"stages": 2, "prefetch": 1}


@pytest.mark.parametrize("weights", WEIGHT_FORMATS)
def test_each_format(lavapipe, weights):
    product = {"weights": weights, "m": 3, "n": 9, "k": 304}
    assert_right(lavapipe, "qmatvec", SHARED, product)
    assert_right(lavapipe, "qmatvec", SHARED | {"rows": 4}, product | {"m": 4})
    assert_right(lavapipe, "tiled", RUNS, product)
    if "i8" in precisions_for(Variant(weights=weights)):
        assert_right(lavapipe, "qmatvec", SHARED, product | {"precision": "i8"})


@pytest.mark.parametrize("lean", [0, 1])
@pytest.mark.parametrize(
    ("setting", "fields"),
    [
        (SHARED, {"m": 1, "k": 256}),
        (SHARED | {"split_k": 2}, {"k": 1001, "batch": 2, "bias": True, "activation": "gelu"}),
        (SHARED | {"columns": 2}, {"trans_a": True, "precision": "f16", "block": 16, "zero_points": True}),
        (SHARED | {"columns": 4}, {"weights": "int8", "n": 44}),
        (SHARED | {"split_k": 4}, {"weights": "q6_k", "precision": "i8", "k": 1280, "beta": 1}),
        (SHARED | {"columns": 8, "teams": 4}, {"weights": "uint8", "n": 76, "precision": "i8"}),
        (SHARED | {"column_lanes": 1, "lanes": 4, "rows": 4}, {"weights": "q5_k", "k": 768}),
        (SHARED | {"column_lanes": 32, "columns": 2, "rows": 8}, {"m": 6, "n": 70, "weights": "q2"}),
        (TALL, {"m": 17, "weights": "q4_1", "k": 320}),
        (TALL, {"m": 17}),
        (TALL, {"m": 17, "precision": "i8"}),
    ],
    ids=str,
)
def test_a_in_shared_memory(lavapipe, setting, fields, lean):
    product = {"weights": "q4", "m": 3, "n": 19, "k": 300} | fields
    assert_right(lavapipe, "qmatvec", setting | {"lean": lean}, product)


@pytest.mark.parametrize(
    ("changes", "fields"),
    [
        ({"tile_k": 32, "slices": 2, "split_k": 2}, {"k": 112, "batch": 2, "zero_points": True, "block": 16}),
        (AHEAD | {"tile_m": 32, "repack": 1}, {"precision": "f16", "trans_a": True}),
        (AHEAD | {"tile_n": 32, "tile_m": 4, "scatter": 1}, {"weights": "q4_k"}),
        (AHEAD | {"prefetch": 2, "unroll": 16, "outputs_m": 1}, {"precision": "f16acc"}),
        ({"repack": 1}, {"k": 75}),
        ({"repack": 1, "vector": 2}, {}),
        ({"tile_k": 32}, {"k": 16}),
        ({}, {"weights": "dense"}),
    ],
    ids=str,
)
def test_b_in_runs(lavapipe, changes, fields):
    assert_right(lavapipe, "tiled", RUNS | changes, {"weights": "q4", "m": 19, "n": 37, "k": 96} | fields)


@pytest.mark.parametrize(("name", "setting"), [("qmatvec", SHARED | {"split_k": 2}), ("tiled", RUNS)])
def test_one_rendering_serves_any_m_and_its_whole_class(lavapipe, name, setting):
    kernel, op = find_kernel(name), Operation(m=4, n=12, k=160, weights="q4")
    assert_right_at(lavapipe, kernel, kernel.resolve(setting), op, (1, 8, 71))
    assert_right_across_the_class(lavapipe, kernel, kernel.resolve(setting), op)


def test_infinity_at_the_end_of_a_row_is_counted_once(lavapipe):
    op, kernel = Operation(m=2, n=4, k=160, weights="f16"), find_kernel("qmatvec")
    inputs, _ = random_case(op, np.random.default_rng(0))
    a = np.frombuffer(inputs["a"], np.float32).copy()
    a[op.k - 1] = np.inf
    found = lavapipe.multiply(kernel.render(kernel.resolve(SHARED), op), op, inputs | {"a": a.tobytes()})
    assert np.isinf(found[0]).all() and np.isfinite(found[1]).all()


@pytest.mark.parametrize("weights", ["q4", "q6_k", "int8", "bf16"])
def test_a_large_layer_needs_little_scratch_as_its_weights_are_never_copied(weights):
    kernel, op = find_kernel("tiled"), Operation(m=512, n=4095, k=14336, weights=weights)
    for changes in ({}, {"vector": 4}, {"vector": 4, "tile_k": 8}):
        scratch = kernel.render(kernel.resolve(RUNS | {"repack": 1, "split_k": 2} | changes), op).buffers
        assert list(scratch) == ["a_packed", "partials"] and sum(scratch.values()) < 64e6


@pytest.mark.parametrize(("name", "setting"), [("tiled", RUNS | {"repack": 1}), ("qmatvec", SHARED)])
def test_no_setting_takes_more_scratch_at_more_rows(name, setting):
    kernel, found = find_kernel(name), {}
    for m, batch in ((16, 1), (512, 1), (1024, 1), (2048, 1), (4096, 1), (512, 2)):
        op = Operation(m=m, n=4096, k=14336, batch=batch, weights="q4")
        found[m, batch] = sum(kernel.render(kernel.resolve(setting | {"split_k": 32}), op).buffers.values())
    assert max(found.values()) <= 64e6 and found[16, 1] > 7e6 and found[4096, 1] == 0


@pytest.mark.parametrize("most", [0, 4000, 6500])
@pytest.mark.parametrize(
    ("name", "setting", "precision"),
    [("tiled", RUNS | {"repack": 1}, "f32"), ("qmatvec", SHARED, "f32"), ("qtiled", {}, "i8")],
)
def test_a_setting_that_does_without_its_scratch_is_right(
    lavapipe, monkeypatch, name, setting, precision, most
):
    monkeypatch.setattr("webgemm.kernels.operands.MOST_SCRATCH", most)
    product = {"weights": "q4", "m": 4, "n": 70, "k": 320, "precision": precision}
    assert_right(lavapipe, name, setting | {"split_k": 8}, product)
