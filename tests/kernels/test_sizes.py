"""One rendering of a kernel, run at several shapes."""

import random
import re
from itertools import product

import numpy as np
import pytest

from benchmarks.open_programs import open_program
from tests.kernels.harness import sampled_cases
from tests.kernels.reference import random_case
from tests.kernels.test_layers import FUSED, WEIGHTS, small
from tests.kernels.test_matrix import LAYER, SMALL, operation
from webgemm.bundles.paced import open_forms
from webgemm.errors import InputError
from webgemm.kernels import kernels
from webgemm.kernels.blueprint import folded
from webgemm.kernels.sizes import Sizes, evaluated, tree_of, u
from webgemm.model import ComputePass, Operation, WebGpuProgram
from webgemm.model.program import source_of


def opened(kernel, params, op, uniforms):
    """Renders once. Gives a function from an operation to its program, or to None outside the class."""
    sizes = Sizes(op, dict.fromkeys(uniforms, "uniform"))
    blueprint = kernel.sized(params, sizes)
    sources = list(blueprint.sources(kernel.name, params, op))

    def at(sized):
        def value(count):
            return evaluated(tree_of(count), sized)

        if not all(evaluated(test, sized) for test in sizes.tests):
            return None
        assert {name: value(tensor.bytes) for name, tensor in sizes.op.tensors().items()} == {
            name: tensor.bytes for name, tensor in sized.tensors().items()
        }
        launches = [(step.bindings, source, value(step.groups)) for step, source in sources]
        return WebGpuProgram(
            tensors=sized.tensors(),
            buffers={name: value(size) for name, size in blueprint.scratch(sizes.op).items()},
            uniforms={name: [value(getattr(sized, name.lower()))] for name in uniforms},
            passes=[
                ComputePass(label="", source=source, bindings=names, groups=count, workgroups=folded(count))
                for names, source, count in launches
            ],
        )

    return at


def assert_right_at(device, kernel, params, op, rows):
    """A bundle's form: every M is in the class."""
    at = opened(kernel, params, op, "M")
    for sized in (op.but(m=m) for m in rows):
        device.assert_program_right(at(sized), sized, case=f"{kernel.name} {op} at {sized} {params}")


def assert_right_across_the_class(device, kernel, params, op):
    at, step = opened(kernel, params, op, "MNK"), op.depth_multiple
    depths = sorted({step * each for each in range(1, 4 + 300 // step)} | {op.k})
    shapes = list(product((3, 33), (op.n + 1, 2 * op.n, 24), depths))
    random.Random(0).shuffle(shapes)
    shapes.sort(key=lambda shape: shape[2] == op.k)
    members = (sized for m, n, k in shapes if at(sized := op.but(m=m, n=n, k=k)))
    for sized in (op, next(members), next(members)):
        device.assert_program_right(at(sized), sized, case=f"{kernel.name} {op} at {sized} {params}")


@pytest.mark.parametrize(
    ("name", "precisions", "variants"),
    [
        ("naive", ["f16"], FUSED[:2]),
        ("tiled", ["f32", "f16"], [{}, *FUSED, WEIGHTS[1]]),
        ("matvec", ["f32", "f16"], [{}, *FUSED]),
        ("rank-update", ["f32", "f16"], FUSED[:3]),
        ("qmatvec", ["f32", "i8"], WEIGHTS[:4]),
        ("qtiled", ["i8"], WEIGHTS[:4]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sampled_settings_are_right_at_any_m_and_across_their_class(lavapipe, name, precisions, variants):
    kernel = kernels()[name]
    for params, op in sampled_cases(
        lavapipe, kernel, precisions, len(variants), cheap=small, variants=variants
    ):
        assert_right_at(lavapipe, kernel, params, op, (1, 8, 71))
        assert_right_across_the_class(lavapipe, kernel, params, op)


@pytest.mark.parametrize(
    ("name", "changes", "op"),
    [
        ("matrix-pipelined", {"teams": 2, "split_k": 2, "wave": 16}, operation(32, 72, 64, weights="q4")),
        ("matrix-pipelined", {"split_k": 2}, operation(32, 21, 50, trans_a=True, **LAYER)),
        ("split", {}, operation(32, 21, 50, "f32split", **LAYER)),
        ("split", {"teams": 2}, operation(32, 16, 32, "f32split", trans_a=True)),
    ],
    ids=str,
)
def test_subgroup_matrices_are_right_at_any_m(lavapipe, name, changes, op):
    kernel = kernels()[name]
    assert_right_at(lavapipe, kernel, kernel.resolve(SMALL | changes), op, (1, 16, 71))
    assert_right_across_the_class(lavapipe, kernel, kernel.resolve(SMALL | changes), op)


@pytest.mark.parametrize(
    "fields", [{}, {"trans_a": True, "trans_b": True}, {"batch": 2, "bias": True}], ids=str
)
@pytest.mark.parametrize("k", [19, 36])
def test_a_padded_last_step_takes_nothing_from_past_k(lavapipe, fields, k):
    kernel, op = kernels()["tiled"], Operation(m=9, n=12, k=k, **fields)
    params = kernel.resolve({"tile_m": 8, "tile_n": 8, "outputs_m": 2, "split_k": 2, "scatter": 1})
    program = opened(kernel, params, op, "MNK")(op)
    assert "LEFTOVER" not in source_of(program)
    lavapipe.assert_program_right(program, op)
    inputs, _ = random_case(op, np.random.default_rng(0))
    a = np.frombuffer(inputs["a"], np.float32).copy()
    a[1 if op.trans_a else k] = np.nan
    spoiled = np.isnan(lavapipe.multiply(program, op, inputs | {"a": a.tobytes()})).any(axis=1)
    assert np.flatnonzero(spoiled).tolist() == [1]


def test_more_workgroups_than_one_dimension_holds(lavapipe):
    assert_right_at(lavapipe, kernels()["naive"], {}, Operation(m=1, n=1, k=1), [8 * 65535 + 3])


def test_a_kernel_that_needs_its_sizes_says_so():
    with pytest.raises(InputError, match="needs M, N and K to be known"):
        opened(kernels()["mygemm-2"], kernels()["mygemm-2"].defaults, Operation(m=8, n=8, k=8), "M")


@pytest.mark.parametrize(
    ("name", "changes", "fields"),
    [
        ("naive", {}, {"batch": 2}),
        ("tiled", {}, {}),
        ("tiled", {"split_k": 4, "band": 4, "repack": 1}, {"trans_b": True, "batch": 2, "bias": True}),
        ("tiled", {}, {"weights": "q6_k", "precision": "f16"}),
        ("matvec", {"split_k": 2}, {}),
        ("rank-update", {}, {"beta": 1}),
        ("qmatvec", {"split_k": 2}, {"weights": "q4", "zero_points": True}),
        ("qtiled", {}, {"weights": "q4_k", "precision": "i8"}),
        ("matrix-pipelined", {"split_k": 2}, {"weights": "q8_0", "precision": "f16"}),
        ("split", {}, {"precision": "f32split"}),
    ],
    ids=str,
)
def test_two_shapes_of_one_class_differ_only_in_their_sizes(name, changes, fields):
    def code(m, n, k):
        program = kernels()[name].render(kernels()[name].resolve(changes), Operation(m=m, n=n, k=k, **fields))
        text = re.sub("//.*", "", source_of(program))
        return text.replace(f"const M = {m}u;\nconst N = {n}u;\nconst K = {k}u;", "")

    assert code(128, 512, 8192) == code(256, 768, 12288)


def test_a_size_knows_what_divides_it_and_notes_what_was_asked_of_it():
    sizes = Sizes(Operation(m=5, n=8, k=12), {"M": "uniform"})
    m, n, k = sizes.op.m, sizes.op.n, sizes.op.k
    assert (m * 12 % 4, bool(m * 6 % 4), u(m * 12 // 4), bool(k % 8)) == (0, True, "(M * 3u)", True)
    assert u((m + 7) // 8 * (n - 1) + k % (n // 2)) == "((M + 7u) / 8u * (N - 1u) + K % (N / 2u))"
    assert not sizes.tests
    assert (bool(n % 4), min(m, 4), len(range(k))) == (False, 4, 12)
    assert list(sizes.tests) == [(("N", "%", 4), "==", 0), (4, "<", "M"), ("K", "==", 12)]


@pytest.mark.slow
@pytest.mark.parametrize(("k", "split"), [(8, 1), (16, 1), (27, 1), (136, 2), (200, 2)])
def test_the_librarys_two_stages_take_an_odd_or_even_count_of_steps(lavapipe, k, split):
    op = Operation(m=33, n=68, k=k)
    form = next(f for f in open_forms(op) if f.params.get("stages") == 2 and f.cut == (32, 64, 8))
    inputs, expected = random_case(op, np.random.default_rng(k))
    found = lavapipe.multiply(open_program(form._replace(split=split), op), op, inputs)
    assert np.allclose(found, expected, atol=1e-4)
