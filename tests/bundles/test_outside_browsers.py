"""Every field of an operation through a bundle, on lavapipe: in Node with Dawn, and in Deno."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.bundles.cases import assert_right, job
from tests.kernels.harness import lavapipe_variables
from tests.support import ROOT, require
from webgemm.bundles.package import bundle_files, write_bundle
from webgemm.gpus import Identity
from webgemm.model import Operation

pytestmark = pytest.mark.slow

DENO = ROOT / ".tools" / "deno" / "bin" / "deno"
SIZES = (1, 3, 17, 70, 2)
LAYERS = [
    Operation(m=5, n=67, k=530, alpha=0.5, beta=-2, trans_a=True, batch=4, bias=True, activation="gelu"),
    Operation(m=1, n=72, k=200, precision="i8", weights="q4", block=64, zero_points=True, bias=True),
    Operation(m=1, n=66, k=512, precision="f16", weights="q4_k", activation="silu"),
    Operation(m=1, n=40, k=96, precision="f16acc", trans_b=True),
]


@pytest.fixture(scope="module")
def folder(adviser, tmp_path_factory):
    made = tmp_path_factory.mktemp("bundle")
    write_bundle(made, bundle_files(adviser, LAYERS, [Identity("intel")]))
    return made


def run(command, folder, jobs, **options):
    request = folder / "request.json"
    request.write_text(json.dumps({"url": (folder / "index.js").as_uri(), "jobs": jobs, "options": options}))
    script = Path(__file__).with_name("outside.mjs")
    subprocess.run([*command, script, request], env=lavapipe_variables(GALLIVM_PERF="nopt"), check=True)
    return json.loads(request.read_text())


def test_every_layer_is_right_with_core_limits_and_no_feature_and_tuning_condemns_nothing(folder):
    replies = run(["node"], folder, [job(op, SIZES, budgetMs=1500) for op in LAYERS], core=True)
    for op, reply in zip(LAYERS, replies, strict=True):
        assert_right(reply, op, SIZES)
        assert reply["tuning"]["checked"] > 0
        assert reply["tuning"]["wrong"] == []
    assert {each["kernel"] for each in replies[1]["explained"]} & {"qmatvec", "qtiled"}


def test_a_gpus_kernels_share_scratch_and_a_pass_at_different_m(folder):
    [reply] = run(["node"], folder, [job(LAYERS[0], SIZES)], info={"vendor": "amd"})
    assert_right(reply, LAYERS[0], SIZES)
    assert sum(each["scratchBytes"] > 0 for each in reply["explained"]) > 1
    assert set(reply["byBind"]) == {"createBuffer", "createBindGroup"}
    assert reply["byDispatch"] == []


def test_deno(folder):
    require(DENO.exists(), "Deno")
    command = [DENO, "run", "--unstable-webgpu", "--no-lock", "--allow-read", "--allow-write"]
    [reply] = run(command, folder, [job(LAYERS[1], SIZES, budgetMs=500)])
    assert_right(reply, LAYERS[1], SIZES)
    assert reply["tuning"]["wrong"] == []
