"""Every WebGPU family compiles with naga, Firefox's shader compiler, which is stricter than Chromium's."""

import json
import subprocess
from contextlib import suppress

import pytest
from pydantic import ValidationError

from tests.kernels.harness import lavapipe_variables
from tests.support import ROOT, require
from webgemm.kernels import kernels
from webgemm.kernels.declaration import Setting
from webgemm.model import PRECISIONS, Environment, Operation
from webgemm.model.weights import WEIGHT_FORMATS

DENO = ROOT / ".tools" / "deno" / "bin" / "deno"
FAMILIES = [kernel for kernel in kernels().values() if kernel.api == "webgpu"]
# Firefox offers neither feature, so the planner never sends it a shader that needs one.
BEYOND_NAGA = {"subgroups", "chromium-experimental-subgroup-matrix"}
VARIANTS = [
    {},
    {"trans_a": True, "trans_b": True, "alpha": 0.5, "beta": 2},
    {"batch": 2, "bias": True, "activation": "gelu"},
    {"weights": "q4", "zero_points": True},
    *({"weights": weights} for weights in ("q8", "q4_0", "q8_0", "q4_k", "q6_k")),
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def naga():
    """The device, and a function that gives a program's first fault."""
    require(DENO.exists(), "Deno")
    command = [DENO, "run", "--no-config", "--unstable-webgpu", ROOT / "tests" / "engine" / "naga.mjs"]
    variables = lavapipe_variables(
        DENO_WEBGPU_BACKEND="vulkan", DENO_NO_UPDATE_CHECK="1", GALLIVM_PERF="nopt"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, **pipes) as deno:

        def fault_in(sources):
            print(json.dumps([{"source": source} for source in sources]), file=deno.stdin, flush=True)
            return json.loads(deno.stdout.readline())

        try:
            yield Environment(webgpu=json.loads(deno.stdout.readline())), fault_in
        finally:
            deno.kill()


def operations(kernel):
    """One for each variant that the kernel accepts, with its precisions taking turns, and any left over."""
    accepted = []
    for variant in VARIANTS:
        ops = []
        for precision in PRECISIONS:
            with suppress(ValidationError):
                ops.append(Operation(m=37, n=53, k=256, precision=precision, **variant))
        accepted += filter(None, [[op for op in ops if not kernel.refusal(op)]])
    chosen = [ops[turn % len(ops)] for turn, ops in enumerate(accepted)]
    by_precision = {op.precision: op for ops in reversed(accepted) for op in ops}
    return chosen + [op for p, op in by_precision.items() if p not in {each.precision for each in chosen}]


@pytest.mark.parametrize("kernel", FAMILIES, ids=lambda kernel: kernel.name)
def test_a_family_compiles_or_needs_a_feature_that_firefox_lacks(naga, kernel):
    environment, fault_in = naga
    ops = operations(kernel)
    assert ops, "add a variant that this family accepts"
    cases = [(kernel.defaults, op) for op in ops] + [(kernel.preset(name), ops[0]) for name in kernel.presets]
    for params, op in cases:
        needs = set(kernel.blueprint(Setting(**params), op).required_features(op))
        if lacking := needs - set(environment.webgpu.features):
            assert lacking <= BEYOND_NAGA
            assert "needs the feature" in kernel.obstacle(params, op, environment)
        elif not kernel.obstacle(params, op, environment) or params == kernel.defaults:
            sources = [each.source for each in kernel.render(params, op).passes]
            assert fault_in(sources) is None, f"{op} {params}"


def test_every_loader_compiles(naga):
    for weights in WEIGHT_FORMATS:
        op = Operation(m=1, n=8, k=256, weights=weights)
        for name, setting in (
            ("naive", {}),
            ("qmatvec", {"lean": 1, "columns": 4 if op.storage == "columns" else 1}),
        ):
            program = kernels()[name].render(kernels()[name].resolve(setting), op)
            assert naga[1]([each.source for each in program.passes]) is None, f"{name} {op}"


@pytest.mark.parametrize("lean", [0, 1])
@pytest.mark.parametrize(
    "fields",
    [
        {"m": 1},
        {"m": 2, "weights": "q2_k"},
        {"weights": "bf16"},
        {"precision": "i8"},
        {"precision": "i8", "block": 16},
    ],
    ids=str,
)
def test_staged_rows_compile(naga, fields, lean):
    kernel, op = kernels()["qmatvec"], Operation(**{"m": 7, "n": 9, "k": 256, "weights": "q4"} | fields)
    setting = kernel.resolve({"shared_a": 1, "rows": 8, "columns": 1, "teams": 2, "lean": lean})
    assert naga[1]([each.source for each in kernel.render(setting, op).passes]) is None


def test_naga_is_really_asked(naga):
    assert "missing" in naga[1](["@compute @workgroup_size(1) fn main() { let x = missing; }"])
