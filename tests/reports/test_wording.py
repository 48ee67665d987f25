import pytest

from webgemm.reports.wording import figure, rounded


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ((46213.7, 46190.2, 46251.9), ("46,210", "46,190", "46,260")),
        ((46213.7, 44100, 47900), ("46,000", "44,000", "48,000")),
        ((1.23456, 1.23456, 1.23456), ("1.235", "1.234", "1.235")),
        ((0.04812, 0.02, 0.09), ("0.048", "0.020", "0.090")),
        ((0.3, 0.29, 0.31), ("0.30", "0.29", "0.31")),
    ],
)
def test_digits_are_those_that_the_interval_supports(figures, expected):
    assert rounded(*figures) == expected


def test_a_value_with_no_interval_gets_three_digits():
    assert list(map(figure, (51362, 9.996, 0.04812, 0, None))) == ["51,400", "10.0", "0.0481", "0", "–"]
