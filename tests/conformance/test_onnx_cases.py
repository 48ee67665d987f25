"""ONNX's own test cases for Gemm and MatMul, which its package makes as they are imported."""

import importlib

import numpy as np
import onnx
from onnx import numpy_helper

from webgemm.layers import read_layers

# Each broadcasts over a batch in a way that more rows of A cannot stand for.
MISFITS = {"test_matmul_bcast", "test_matmul_1d_3d", "test_gemm_high_rank_transpose"}


def cases():
    package = "onnx.backend.test.case.node"
    for module in ("gemm", "matmul"):
        importlib.import_module(f"{package}.{module}")
    made = importlib.import_module(package)._NodeTestCases
    ours = (case for case in made if [n.op_type for n in case.model.graph.node] in (["Gemm"], ["MatMul"]))
    # An operation has no size of 0.
    return [case for case in ours if all(matrix.size for matrix in case.data_sets[0][0])]


def operation_of(case, path):
    """As `layers` reads the case once B is a constant. None if A does not then fit."""
    ((a, b, *_), (expected,)), model = case.data_sets[0], case.model
    model.graph.initializer.append(numpy_helper.from_array(b, model.graph.input[1].name))
    onnx.save(model, path)
    (layer,) = read_layers(path).layers
    rows = expected.size // (layer.batch * layer.n)
    fits = a.size == layer.batch * rows * layer.k and not (layer.trans_a and a.ndim > 2)
    return layer.operation(rows) if fits else None


def test_every_case_that_fits_the_operation(multiply, tmp_path):
    operations = [(case, operation_of(case, tmp_path / "case.onnx")) for case in cases()]
    fitting = [(case, op) for case, op in operations if op]
    assert {case.name for case, op in operations if not op} <= MISFITS
    assert len(fitting) >= 22
    for case, op in fitting:
        (a, b, *added), (expected,) = case.data_sets[0]
        more = {"bias": added[0]} if op.bias else {}
        more |= {"c": np.broadcast_to(added[0], expected.shape)} if op.beta else {}
        found = multiply("tiled", op, a=a, b=b, **more).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, err_msg=case.name)
