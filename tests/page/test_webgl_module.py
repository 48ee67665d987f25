"""A WebGL2 kernel, taken away as a module and used as the docs say."""

import numpy as np
import pytest

from tests.kernels.test_standalone import A, B, C, multiplied
from webgemm.headless.server import serving
from webgemm.web.app import create_app

PRODUCT = "shape=37x53x41&alpha=0.5&beta=-2&trans_b=1"
# As another program that shares the context might leave it.
DISARRAY = """for (const feature of [gl.BLEND, gl.SCISSOR_TEST, gl.RASTERIZER_DISCARD]) gl.enable(feature);
    gl.pixelStorei(gl.UNPACK_FLIP_Y_WEBGL, true);
    gl.pixelStorei(gl.PACK_ROW_LENGTH, 99);
    gl.colorMask(true, false, true, false);
    gl.bindSampler(0, gl.createSampler());"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with serving(create_app(f"sqlite:///{tmp_path_factory.mktemp('host') / 'runs.db'}")) as url:
        yield url


@pytest.fixture
def use(page, site, host):
    """Imports a module's address from a page of another origin, and runs a script that sees `gemm`."""
    page.goto(f"{site}/api/kernels")

    def run(query, script, before=""):
        opening = f"""const gl = document.createElement("canvas").getContext("webgl2"); {before}
            const gemm = await (await import(address)).createGemm(gl);"""
        given = [f"{host}/api/shader?format=js&{query}", *(values.ravel().tolist() for values in (A, B, C))]
        return page.evaluate(f"async ([address, a, b, c]) => {{ {opening} {script} }}", given)

    return run


@pytest.mark.parametrize(
    ("kernel", "precision", "tolerance"),
    [("webgl-classic", "f32", 1e-5), ("webgl-blocked", "f16", 3e-2), ("webgl-uniform", "f32", 1e-5)],
)
def test_each_run_updates_c_whatever_state_the_context_was_left_in(use, kernel, precision, tolerance):
    first, second, error = use(
        f"kernel={kernel}&precision={precision}&{PRODUCT}",
        f"""{DISARRAY} gemm.upload({{ a, b: new Float32Array(b), c }});
        const product = () => {{ {DISARRAY} gemm.run(); {DISARRAY} return [...gemm.read()]; }};
        const found = [product(), product()];
        gemm.destroy();
        return [...found, gl.getError()];""",
    )
    np.testing.assert_allclose(first, multiplied(C).ravel(), atol=tolerance)
    np.testing.assert_allclose(second, multiplied(multiplied(C)).ravel(), atol=tolerance)
    assert error == 0


def test_a_plain_product_needs_no_c_and_a_bad_operand_is_named(use):
    product, *messages = use(
        "kernel=webgl-blocked&shape=37x53x41&trans_b=1",
        """gemm.upload({ a, b });
        gemm.run();
        const fault = (given) => { try { gemm.upload(given); } catch (error) { return error.message; } };
        return [[...gemm.read()], fault({ b: a }), fault({ bias: a })];""",
    )
    np.testing.assert_allclose(product, (A @ B.T).ravel(), atol=1e-5)
    assert messages == ["b needs 53 x 41 values, and has 1517", "upload takes { a, b, c }, not bias"]


def test_what_a_context_lacks_is_named(use):
    with pytest.raises(Exception, match="needs the extension EXT_color_buffer_float"):
        use("kernel=webgl-classic&shape=8", "", "gl.getExtension = () => null;")
    with pytest.raises(Exception, match="needs MAX_TEXTURE_SIZE of 100000"):
        use("kernel=webgl-classic&shape=100000x4x4", "")
