import pytest

from webgemm.model import Operation
from webgemm.reports.profile.roofline import intensity


@pytest.mark.parametrize(
    ("fields", "moved"),
    [
        ({}, 4 * (2 * 64 + 64 * 8 + 2 * 8)),
        ({"batch": 3, "beta": 1, "bias": True, "precision": "f16"}, 2 * (3 * (128 + 512 + 2 * 16) + 8)),
        ({"weights": "q4", "zero_points": True}, 4 * (128 + 16) + 8 * (32 + 2 * 4 + 1)),
        ({"weights": "q8_0", "precision": "i8"}, 4 * (128 + 16) + 8 * 2 * 34),
    ],
)
def test_intensity_counts_the_bytes_as_they_are_stored(fields, moved):
    op = Operation(m=2, n=8, k=64, **fields)
    assert intensity(op) == op.flops / moved
