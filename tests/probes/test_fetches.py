import re

import pytest

from webgemm.model import WebGl
from webgemm.probes.fragments import half_precision

DEVICE = WebGl(features=["render-f32", "render-f16"], limits={"MAX_TEXTURE_SIZE": 8192})


@pytest.mark.parametrize(
    "experiment", [each for each in half_precision(DEVICE) if each.probe.name == "fetch-rate"]
)
def test_no_two_fetches_of_a_round_can_be_merged(experiment):
    hops = re.findall(r"ivec2\((\d+), (\d+)\)\) & (\d+)", experiment.workloads[0].passes[0].source)
    across, down, mask = map(int, hops[0])
    assert len({(i * across & mask, i * down & mask) for i in range(len(hops))}) == len(hops) > 1
