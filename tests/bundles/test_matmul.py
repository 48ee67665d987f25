"""`matmul` on arrays, against `numpy.matmul`."""

import numpy as np
import pytest

from tests.bundles.cases import deno, run
from tests.kernels.reference import ACTIVATIONS

pytestmark = pytest.mark.slow

FUSED = {"alpha": -0.5, "bias": True, "activation": "silu"}
TURNED = {"transA": True, "transB": True}
SHAPES = [
    ([5], [5], {}),
    ([5], [2, 5, 3], TURNED | {"transB": False}),
    ([2, 4, 5], [5], FUSED),
    ([37, 70], [70, 41], {}),
    ([70, 37], [41, 70], TURNED | FUSED),
    ([2, 3, 4, 6], [6, 5], {}),
    ([3, 6, 4], [5, 6], TURNED),
    ([4, 6], [3, 6, 5], {}),
    ([2, 1, 4, 6], [3, 6, 5], {}),
    ([2, 1, 3, 2, 6], [4, 1, 6, 5], {}),
    ([0, 3], [3, 4], {}),
    ([0, 2, 3], [1, 3, 4], {}),
    ([2, 3, 0], [2, 0, 4], FUSED),
    ([0], [0], {}),
]


def case(shape_a, shape_b, options, spoil=lambda a, b: None):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-1, 1, shape).astype(np.float32) for shape in (shape_a, shape_b))
    spoil(a, b)
    job = {
        "a": {
            "data": [str(x).replace("inf", "Infinity") for x in a.ravel().tolist()],
            "shape": shape_a,
            "typed": True,
        },
        "b": {"data": b.ravel().tolist(), "shape": shape_b},
        "options": dict(options),
    }
    a, b = (
        x.swapaxes(-1, -2) if options.get(name) and x.ndim > 1 else x
        for x, name in ((a, "transA"), (b, "transB"))
    )
    expected = options.get("alpha", 1) * np.matmul(a.astype(float), b)
    if options.get("bias"):
        job["options"]["bias"] = rng.uniform(-1, 1, b.shape[-1] if b.ndim > 1 else 1).tolist()
        expected += job["options"]["bias"]
    return job, ACTIVATIONS[options.get("activation", "none")](expected)


def assert_as_numpy(command, library, cases, **options):
    done = run(command, library, [job for job, _ in cases], module="./arrays.js", **options)
    for (job, expected), reply in zip(cases, done["replies"], strict=True):
        said = f"{job['a']['shape']} by {job['b']['shape']}"
        assert (reply.get("error"), reply.get("shape"), reply.get("typed")) == (
            None,
            list(expected.shape),
            True,
        ), said
        np.testing.assert_allclose(np.array(reply["data"], float), expected.ravel(), 1e-5, 1e-4, err_msg=said)
    return done


@pytest.mark.parametrize(
    ("runner", "options"),
    [(lambda: ["node"], {}), (deno, {}), (lambda: ["node"], {"info": {"vendor": "nvidia"}})],
    ids=["node", "deno", "light"],
)
def test_it_follows_numpy(library, runner, options):
    infinite = case([1, 516], [516, 8], {}, lambda a, b: a.put(515, np.inf))
    assert_as_numpy(runner(), library, [*(case(*each) for each in SHAPES), infinite], **options)


def test_a_product_that_passes_a_binding_limit_goes_in_slices(library):
    shapes = [*SHAPES[3:10], ([2, 700], [700, 3], FUSED), ([20, 2], [2, 30], FUSED)]
    limits = {"maxStorageBufferBindingSize": 1024}
    done = assert_as_numpy(["node"], library, [case(*each) for each in shapes], limits=limits)
    assert max(done["sizes"]) <= 1024


def test_light_products_share_one_shader_and_others_get_their_own(library):
    light = [case([m, k], [k, n], {}) for m, n, k in ((1, 64, 64), (40, 4, 256), (200, 200, 200))]
    deep = case([1, 5000], [5000, 4], {})

    def shaders(vendor, cases):
        return assert_as_numpy(["node"], library, cases, info={"vendor": vendor})["shaders"]

    assert shaders("nvidia", light) == 1
    assert shaders("nvidia", [light[0], deep]) > 1
    assert shaders("arm", light) > 1


def test_errors_name_the_cause(library):
    def matrix(*shape):
        return {"data": [1] * int(np.prod(shape)), "shape": shape}

    square = matrix(2, 2)
    attempts = [
        ({"data": [1] * 5, "shape": [2, 3]}, square, {}, "[2, 3] holds 6 values, and its data has 5"),
        (matrix(2, 3), matrix(4, 5), {}, "[2, 3] by [4, 5]: their inner sizes, 3 and 4, differ"),
        (matrix(2, 3), matrix(3, 5), {"transB": True}, "by [3, 5], transposed: their inner sizes, 3 and 5"),
        (
            matrix(2, 2, 2),
            matrix(3, 2, 2),
            {},
            "[2, 2, 2] by [3, 2, 2]: their leading sizes do not broadcast",
        ),
        ([1, 2], square, {}, "a must be { data, shape }"),
        (square, {"data": [[1, 2], [3, 4]], "shape": [2]}, {}, "b must be a Float32Array, or a flat array"),
        (square, {"data": [1], "shape": []}, {}, "one or more whole numbers"),
        (square, {"data": [1], "shape": [-1, -1]}, {}, "not [-1, -1]"),
        (square, square, {"bias": [1]}, "bias has 1 values, and the result has 2 columns"),
        (square, square, {"activation": "tanh"}, 'gelu-tanh, silu, not "tanh"'),
        (square, square, {"alpha": "2"}, "alpha must be a number"),
        (square, square, {"transposeA": True}, "no option transposeA"),
        (square, square, {"device": "gpu"}, "must be a GPUDevice"),
    ]
    jobs = [{"a": a, "b": b, "options": options} for a, b, options, _ in attempts]
    replies = run(["node"], library, jobs, module="./arrays.js")["replies"]
    said = [(cause, reply) for (*_, cause), reply in zip(attempts, replies, strict=True)]
    assert [(cause, reply) for cause, reply in said if cause not in reply.get("error", "")] == []
