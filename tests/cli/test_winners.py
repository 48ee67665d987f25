from pathlib import Path

import pytest

from tests.crowd.samples import result, run
from webgemm.cli.winners import winner_in


@pytest.mark.parametrize(
    ("typed", "rendered"),
    [
        ({"bias": True}, {"bias": True, "weights": "q4", "block": 64}),
        ({"block": 32}, {"weights": "q4"}),
        ({"weights": "q8_0"}, {"weights": "q8_0"}),
    ],
)
def test_a_winner_for_other_flags_keeps_its_weights_unless_they_are_typed(typed, rendered):
    measured = run(result(100, weights="q4", block=64, activation="relu"))
    _, op = winner_in(measured, Path("run.json"), None, None, None, typed)
    assert op.variant == rendered
