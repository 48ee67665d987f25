"""What `--native` answers without PyTorch, which is no dependency of the tests."""

import pytest

from webgemm.headless.native import native_result
from webgemm.model import Operation

LAYER = Operation(m=1, n=64, k=256, weights="q4")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": "q6_k"}, "not q6_k"),
        ({"block": 16}, "blocks of 32 or more"),
        ({"k": 250}, "that divide K"),
        ({"n": 63}, "multiple of 8"),
        ({"batch": 2}, "does not implement batch"),
    ],
)
def test_what_the_int4_product_cannot_take_is_unsupported(change, cause):
    result = native_result(LAYER.but(**change))
    assert (result.status, result.gflops) == ("unsupported", None) and cause in result.reason
