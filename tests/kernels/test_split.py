"""f32split on hard inputs. scripts/split_accuracy.py tries them on tensor cores, which round toward zero."""

import numpy as np
import pytest

from tests.kernels.test_matrix import SMALL
from webgemm.kernels import find_kernel
from webgemm.model import Operation

LIMIT = 1e-5


def _scales(count, least, most):
    return np.logspace(least, most, count, dtype=np.float32)


HARD_INPUTS = {
    "mixed signs": lambda a, b: (a, b),
    "all positive": lambda a, b: (abs(a), abs(b)),
    "from 1 to 2": lambda a, b: (1 + abs(a), 1 + abs(b)),
    "rows scaled": lambda a, b: (a * _scales(len(a), -20, 20)[:, None], b),
    "columns scaled": lambda a, b: (abs(a), abs(b) * _scales(b.shape[1], -20, 20)),
    "both scaled": lambda a, b: (a * _scales(len(a), -20, -10)[:, None], b * _scales(b.shape[1], 10, 20)),
    "long tails": lambda a, b: (a**9 * 1e4, b**9),
}


def worst_error(multiply, inputs, op):
    """The largest relative error of any row or column, so that large ones cannot hide small ones."""
    rng = np.random.default_rng(0)
    drawn = (rng.uniform(-1, 1, shape).astype(np.float32) for shape in ((op.m, op.k), (op.k, op.n)))
    a, b = HARD_INPUTS[inputs](*drawn)
    exact = a.astype(np.float64) @ b
    wrong = multiply(a, b) - exact
    sizes = np.outer(abs(a).max(1).astype(np.float64), abs(b).max(0))
    return np.max(
        [max(np.linalg.norm(wrong / sizes, axis=i) / np.linalg.norm(exact / sizes, axis=i)) for i in (0, 1)]
    )


def multiplier(device, op):
    split = find_kernel("split")
    program = split.render(split.resolve(SMALL), op)

    def multiply(a, b):
        stored = {"a": a.T if op.trans_a else a, "b": b.T if op.trans_b else b}
        return device.multiply(program, op, {"c": b"", **{name: x.tobytes() for name, x in stored.items()}})

    return multiply


@pytest.mark.parametrize("inputs", HARD_INPUTS)
def test_hard_inputs_keep_to_the_limit(lavapipe, inputs):
    op = Operation(m=16, n=16, k=16384, precision="f32split")
    assert worst_error(multiplier(lavapipe, op), inputs, op) < LIMIT


def test_scales_at_the_ends_of_f32_and_lines_of_zeros(lavapipe):
    op = Operation(m=5, n=4, k=3, precision="f32split", trans_a=True, trans_b=True)
    a = np.outer([0, 1e-35, 1e-20, 1e20, 3e38], [1, 0.3, 0.01]).astype(np.float32)
    b = np.outer([0.7, 0.1, 1], [0, 1e-30, 1, 1e20]).astype(np.float32)
    exact = a.astype(np.float64) @ b
    fits = exact < np.finfo(np.float32).max
    found = multiplier(lavapipe, op)(a, b)
    np.testing.assert_allclose(found[fits], exact[fits], rtol=LIMIT, atol=np.finfo(np.float32).tiny)
