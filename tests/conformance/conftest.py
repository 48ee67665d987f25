"""Other people's code says what is right. Ours goes a user's way: a file, its layer, an exported module."""

import numpy as np
import pytest

from tests.support import ROOT
from webgemm.kernels import find_kernel
from webgemm.kernels.standalone import export_kernel

# Quick for a CPU to compile, and smaller than the products, so that each has several ragged tiles.
SETTINGS = {
    "tiled": {"tile_m": 16, "tile_n": 16, "unroll": 1},
    "qmatvec": {"rows": 2, "lanes": 2, "teams": 2, "columns": 1},
    "qtiled": {"tile_m": 8, "tile_n": 16, "outputs_m": 1, "outputs_n": 2},
}

SCRIPT = """async ([text, operands]) => {
    const { gemm, buffer, submit } = await (await import("/exported.js")).open(text);
    const buffers = {};
    for (const [name, bytes] of Object.entries(operands)) {
        buffers[name] = buffer(bytes.length / 2, [new Float32Array(Uint8Array.fromHex(bytes).buffer)]);
    }
    const call = gemm.bind(buffers);
    const { floats } = await submit((encoder) => {
        const pass = encoder.beginComputePass();
        call.dispatch(pass);
        pass.end();
    }, buffers.c);
    return floats;
}"""


@pytest.fixture(scope="module")
def multiply(browser, site):
    """C, from a kernel's exported module and each operand's bytes, unchanged but for their padding."""
    page = browser.new_page()
    page.route("**/exported.js", lambda route: route.fulfill(path=ROOT / "tests/kernels/exported.js"))
    page.goto(f"{site}/api/kernels")

    def run(name, op, **operands):
        kernel, size = find_kernel(name), op.batch * op.m * op.n
        text = export_kernel(kernel, kernel.resolve(SETTINGS[name]), op, "js")
        operands = {"c": np.full(size, np.nan, "f4")} | operands
        padded = {key: (data.tobytes() + bytes(-data.nbytes % 16)).hex() for key, data in operands.items()}
        return np.array(page.evaluate(SCRIPT, [text, padded])[:size]).reshape(-1, op.n)

    return run
