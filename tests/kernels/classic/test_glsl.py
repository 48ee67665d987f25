import shutil
import subprocess

import numpy as np
import pytest

from tests.kernels.classic.gles import on_mesa
from tests.support import require, webgemm
from webgemm.kernels import find_kernel
from webgemm.kernels.families.classic.glsl import GLSL_KERNELS
from webgemm.kernels.standalone import export_kernel
from webgemm.model import Operation

SMALL_BLOCK = {"tile_m": 32, "tile_n": 16, "tile_k": 4, "outputs_m": 4, "outputs_n": 2}
CASES = [
    ({"tile_k": 16}, Operation(m=256, n=128, k=1024)),
    ({}, Operation(m=131, n=133, k=71)),
    ({}, Operation(m=1, n=1, k=1, alpha=1e-7)),
    (SMALL_BLOCK, Operation(m=68, n=34, k=22, alpha=0.3, beta=-1.7, trans_a=True)),
    (SMALL_BLOCK, Operation(m=37, n=53, k=36, alpha=-1, beta=1, trans_b=True)),
    (SMALL_BLOCK, Operation(m=38, n=20, k=30, trans_a=True, trans_b=True)),
]
each_case = pytest.mark.parametrize(("changes", "op"), CASES, ids=[str(op) for _, op in CASES])
each_step = pytest.mark.parametrize("name", GLSL_KERNELS)


def exported(name, changes, op):
    kernel = find_kernel(name)
    return export_kernel(kernel, kernel.resolve(changes), op, "glsl")


@pytest.fixture(scope="module")
def multiply():
    with on_mesa() as run:
        yield run


@each_step
@each_case
def test_it_compiles_for_opengl_es_and_vulkan(name, changes, op, tmp_path):
    require(shutil.which("glslangValidator"), "glslang-tools")
    (tmp_path / "gemm.comp").write_text(exported(name, changes, op))
    for target in ([], ["-V"]):
        done = subprocess.run(["glslangValidator", *target, "gemm.comp"], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stdout.decode()
    assert (tmp_path / "comp.spv").stat().st_size > 0


@each_step
@each_case
def test_its_product_is_right_on_mesa(name, changes, op, multiply):
    rng = np.random.default_rng(op.flops)
    shapes = (op.m, op.k), (op.k, op.n), (op.m, op.n)
    a, b, c = (rng.uniform(-1, 1, shape).astype(np.float32).astype(np.float64) for shape in shapes)
    stored = a.T if op.trans_a else a, b.T if op.trans_b else b, c if op.beta else c * np.nan
    found = multiply(exported(name, changes, op), *stored)
    typical = op.typical_norm / np.sqrt(op.m * op.n)
    np.testing.assert_allclose(found, op.alpha * a @ b + op.beta * c, rtol=1e-5, atol=1e-5 * typical)


def test_the_command_exports_step_7_unless_told_otherwise():
    done = webgemm("shader", "--shape", "64", "--format", "GLSL")
    assert done.stdout.startswith("#version 310 es\n// webgemm mygemm-7")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tiled"], "is for mygemm-6 and mygemm-7"),
        (["mygemm-6", "--precision", "f16"], "no f16 form"),
        (["--bias"], "does not implement bias"),
        (["--weights", "q4"], "does not implement weights"),
    ],
)
def test_what_has_no_glsl_form_is_refused(arguments, cause):
    done = webgemm("shader", *arguments, "--shape", "64", "--format", "glsl")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
