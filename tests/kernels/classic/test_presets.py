"""The published settings, run for real. tests/kernels samples the rest of each space."""

import random

import pytest

from tests.kernels.harness import on_lavapipe, random_operation
from webgemm.kernels import kernels
from webgemm.model import Operation
from webgemm.plans.stages.fitting import fitted_preset

pytestmark = pytest.mark.slow

CLASSICS = [kernel for kernel in kernels().values() if ".classic." in kernel.blueprint.__module__]
SHUFFLING = [
    ("mygemm-8", {"outputs_m": 16, "outputs_n": 2, "tile_m": 32, "tile_n": 32}),
    ("intel-shuffle", {"threads_m": 4, "threads_n": 4}),
    ("intel-shuffle", {"threads_m": 2, "threads_n": 32, "vector_k": 2, "barrier": 1}),
    ("intel-shuffle", {"outputs_n": 8, "threads_m": 4, "threads_n": 32}),
    ("intel-texture", {"outputs_m": 8, "threads_m": 1, "threads_n": 4}),
    ("intel-texture", {"outputs_m": 8, "threads_m": 2, "threads_n": 16}),
]


def assert_presets_right(device, kernel, precisions):
    rng = random.Random(kernel.name)
    assert kernel.presets
    for name in kernel.presets:
        op = random_operation(rng, (131, 133, 71), precisions)
        device.assert_right(kernel, fitted_preset(kernel, name, op, device.environment).params, op)


def assert_shuffles_right(device, subgroup_size, cases=SHUFFLING):
    assert device.environment.webgpu.subgroup_max == subgroup_size
    for name, changes in cases:
        device.assert_right(kernels()[name], kernels()[name].resolve(changes), Operation(m=37, n=53, k=71))


@pytest.mark.parametrize("kernel", CLASSICS, ids=lambda kernel: kernel.name)
def test_every_preset_is_right(kernel, swiftshader):
    assert_presets_right(swiftshader, kernel, [name for name in kernel.precisions if name != "f16acc"])


def test_every_preset_is_right_with_f16_sums():
    with on_lavapipe() as device:
        for kernel in CLASSICS:
            if "f16acc" in kernel.precisions:
                assert_presets_right(device, kernel, ["f16acc"])


def test_shuffles_are_right_in_the_narrowest_subgroups(swiftshader):
    assert_shuffles_right(swiftshader, 4)


@pytest.mark.parametrize("subgroup_size", [8, 16])
def test_shuffles_are_right_in_wider_subgroups(subgroup_size):
    # Away from its native 256 bits, lavapipe's textures fail even in a kernel with no shuffle.
    cases = [case for case in SHUFFLING if subgroup_size == 8 or case[0] != "intel-texture"]
    with on_lavapipe(LP_NATIVE_VECTOR_WIDTH=str(32 * subgroup_size)) as device:
        assert_shuffles_right(device, subgroup_size, cases)


@pytest.mark.parametrize("interleave", [0, 1])
def test_gratton_subtracts_in_place(interleave, swiftshader):
    op = Operation(m=70, n=45, k=4, alpha=-1, beta=1, trans_b=True)
    gratton = kernels()["gratton"]
    params = gratton.resolve({"interleave": interleave})
    (update,) = [step for step in gratton.render(params, op).passes if not step.preparation]
    assert "tiled_c[at] -= sums[i];" in update.source
    swiftshader.assert_right(gratton, params, op, pieces=2)
