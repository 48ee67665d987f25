"""The setting behind every published figure that wins, against NumPy's float64 product."""

from typing import get_args

import pytest

from tests.support import ROOT
from webgemm import load_run
from webgemm.kernels import find_kernel
from webgemm.kernels.weights import RUN
from webgemm.model import Api
from webgemm.model.tensors import round_up

RAGGED = (141, 269, 301)
"""More than the largest winning tile each way, and a multiple of none."""


def published_winners():
    """One result for each distinct kernel, setting and variant of the product."""
    winners = {}
    for path in sorted((ROOT / "runs/reference").glob("*.json")):
        run = load_run(path)
        for op in run.operations():
            for winner in filter(None, (run.winner(op, api) for api in get_args(Api))):
                key = winner.kernel, frozenset(winner.params.items()), resized(op, 1, 1, 1)
                winners.setdefault(key, pytest.param(winner, id=f"{path.stem} {op} {winner.kernel}"))
    assert winners
    return list(winners.values())


def resized(op, m, n, k):
    return op.but(m=m, n=n, k=round_up(k, op.depth_multiple), batch=min(op.batch, 2))


def scaled_to_fragments(params, webgpu):
    """A setting for another size of fragment. Its tile spans as many fragments as before."""
    scaled = params | {"lanes": webgpu.subgroup_max}
    for side in "mnk":
        fragment = getattr(webgpu.matrix_configs[0], side)
        scaled[f"tile_{side}"] = params[f"tile_{side}"] // params[f"fragment_{side}"] * fragment
        scaled[f"fragment_{side}"] = fragment
    if "buffers" in params:
        # lavapipe takes minutes to compile these families' large blocks, so a subgroup gets 2 by 2 fragments.
        scaled |= {f"tile_{x}": 2 * scaled[f"fragment_{x}"] * params[f"subgroups_{x}"] for x in "mn"}
    return scaled


def with_half_the_tile(params, op):
    """Along K, unless weights would then no longer be decoded in runs."""
    if op.quantised and params.get("tile_k") == RUN:
        longer = max(("tile_n", "tile_m"), key=params.get)
        return params | {longer: params[longer] // 2}
    if "teams" in params:
        return params | {"teams": params["teams"] // 2}
    return params | {name: params[name] // 2 for name in ("tile_k", "unroll", "units") if name in params}


@pytest.mark.parametrize("winner", published_winners())
def test_a_published_winner_is_right(winner, lavapipe, swiftshader):
    """Every parameter is as published, except where lavapipe's fragments or shared memory do not allow it."""
    kernel, won = find_kernel(winner.kernel), winner.operation
    device = lavapipe if kernel.api == "webgpu" else swiftshader  # SwiftShader allows only 256 threads
    params = kernel.resolve(winner.params)
    if "fragment_m" in params:
        params = kernel.resolve(scaled_to_fragments(params, device.environment.webgpu))
    op = resized(won, *map(min, (won.m, won.n, won.k), RAGGED))
    if "maxComputeWorkgroupStorageSize" in (kernel.obstacle(params, op, device.environment) or ""):
        params = kernel.resolve(with_half_the_tile(params, op))
    device.assert_right(kernel, params, op)
