"""`createMatmul` at sizes that a bundle was not written for, on lavapipe, against NumPy."""

import random
from dataclasses import asdict, replace

import pytest

from tests.bundles.cases import assert_right, deno, job, layer_of, opened_up, run
from tests.bundles.test_package import node
from tests.support import webgemm as command
from webgemm.bundles import general
from webgemm.bundles.package import bundle_files, write_bundle
from webgemm.gpus import Identity
from webgemm.model import Operation, Problem
from webgemm.model.tensors import NBITS, round_up

pytestmark = pytest.mark.slow

ACTIVATIONS = ("none", "relu", "gelu", "gelu-tanh", "silu")
# The first has more than one of every tile and K step; the second has less than one of most.
SHAPES = ({"m": 131, "n": 261, "k": 333, "batch": 1}, {"m": 3, "n": 5, "k": 67, "batch": 3})
# Each program of the general part, once, with the first setting that names it.
PROGRAMS = """
import { contents } from "./open.js";
const { formats, settings, forms } = contents.general;
const found = new Map();
for (const [weights, { layouts }] of Object.entries(formats))
  for (const [layout, alignments] of Object.entries(layouts))
    for (const { n, k, programs } of alignments)
      for (const [form, program] of Object.entries(programs)) {
        const setting = settings.findLastIndex((each) => each.form == form);
        found.set(program, { weights, layout, n, k, setting, ...forms[form] });
      }
console.log(JSON.stringify([...found.values()]));
"""


def assert_programs_right(folder, count, wanted=lambda program: True):
    """A seeded sample, each with other fields, and with its sizes given or not."""
    rng, cases = random.Random(0), []
    programs = list(filter(wanted, node(PROGRAMS, None, folder)))
    for program in rng.sample(programs, min(count, len(programs))):
        trans_a, trans_b = (word == "true" for word in program["layout"].split(","))
        shapes = [each | {name: round_up(each[name], program[name]) for name in "nk"} for each in SHAPES]
        fields = {"weights": program["weights"], "trans_a": trans_a, "trans_b": trans_b}
        fields |= {"precision": rng.choice(["f32", "f16"]), "activation": rng.choice(ACTIVATIONS)}
        fields |= {"alpha": rng.choice([1, -0.3]), "beta": rng.choice([0, 1.5]), "bias": rng.random() < 0.5}
        if program["weights"] in NBITS:
            fields |= {"block": rng.choice([16, 32, 128]), "zero_points": rng.random() < 0.5}
        op = Operation(**rng.choice(shapes), **fields)
        cases.append((program, op, rng.choice([shapes, [1, 70]])))
    jobs = [job(op, sizes, setting=program["setting"]) for program, op, sizes in cases]
    for (program, op, sizes), reply in zip(cases, run(["node"], folder, jobs, "open.js"), strict=True):
        assert_right(reply, op, sizes)
        for explained in reply["explained"]:
            assert explained["kernel"] == program["kernel"], explained
            assert program["params"].items() - explained["params"].items() <= {("split_k", 2)}, explained


def test_sampled_programs_are_right_with_any_fields(library):
    assert_programs_right(library, 10)


@pytest.mark.parametrize("runner", [lambda: ["node"], deno], ids=["node", "deno"])
def test_sizes_that_come_with_the_call_compile_nothing_on_core_webgpu(library, runner):
    op = Operation(m=1, n=1, k=1, trans_b=True, bias=True, alpha=0.5)
    shapes = [(1, 1, 1, 1), (2, 3, 2, 2), (1, 70, 64, 12), (37, 37, 64, 3), (64, 64, 37, 2), (300, 2, 515, 1)]
    sizes = [dict(zip(("m", "n", "k", "batch"), shape, strict=True)) for shape in shapes]
    [reply] = run(runner(), library, [job(op, sizes)], core=True, info={"vendor": "qualcomm"})
    assert_right(reply, op, sizes)
    assert {each["kernel"] for each in reply["explained"]} == {"tiled", "matvec"}
    assert (set(reply["byBind"]), reply["byDispatch"]) == ({"createBuffer", "createBindGroup"}, [])


def test_a_layer_of_any_n_and_k_tunes_and_a_kernel_that_does_not_compile_gives_way(library):
    op = Operation(m=1, n=70, k=2050, precision="f16acc", batch=2, beta=1, bias=True, activation="gelu")
    sizes = [{"m": 1, "n": 70, "k": 512, "batch": 1}]
    jobs = [job(op, (1, 40), budgetMs=1200), job(op, sizes)]
    tuned, free = run(["node"], library, jobs, broken="var<workgroup>")
    assert_right(tuned, op, (1, 40))
    assert tuned["tuning"]["checked"] > 0 and tuned["tuning"]["wrong"] == []
    assert "did not compile" in tuned["explained"][0]["why"]
    assert_right(free, op, sizes)


@pytest.mark.parametrize(
    "op",
    [
        Operation(m=1, n=100, k=20000, alpha=2, beta=-1, bias=True, activation="relu", trans_a=True, batch=5),
        Operation(m=1, n=9, k=64, precision="f16", weights="q4", block=16, zero_points=True),
    ],
    ids=str,
)
def test_tuning_judges_a_layer_as_the_engine_would(small, op):
    script = """
      import { contents, derived } from "./derived.js";
      const fields = { ...contents.defaults, ...JSON.parse(process.argv[1]) };
      const [alignment] = contents.general.formats[fields.weights].layouts[`${fields.transA},false`];
      console.log(JSON.stringify(derived(contents, fields, alignment, true)[1].sample));
    """
    (small / "derived.js").write_text((small / "open.js").read_text() + "export { derived };")
    found = node(script, layer_of(op), small)
    problem = Problem.of(op.but(m=7, n=min(op.n, 61), batch=min(op.batch, 3)))
    for name in ("linear", "rotated", "allowed_error", "typical_norm"):
        assert found[name] == pytest.approx(getattr(problem, name))
    assert found["tensors"].keys() == problem.tensors.keys()
    for name, tensor in problem.tensors.items():
        assert found["tensors"][name] | asdict(tensor) == found["tensors"][name]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A library with more formats, from the command. Its grid is cut down, to be quick."""
    folder = tmp_path_factory.mktemp("formats")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.support._NEED_A_PROCESS", ())
        patch.setattr(general, "WIDE", replace(general.COMPACT, depths=(4096,)))
        done = command("bundle", "--weights", "q4", "--weights", "Q6_K", "--weights", "int8", "--out", folder)
    assert "the library" in done.stdout, done.stderr
    return opened_up(folder)


def test_more_formats_are_right_with_any_block_and_precision(small):
    assert_programs_right(small, 4, lambda program: program["weights"] != "dense")


@pytest.mark.parametrize("weights", ["int8", "q4"])
def test_formats_with_and_without_zero_points_each_find_their_bias(small, weights):
    op = Operation(m=1, n=20, k=96, weights=weights, bias=True)
    [reply] = run(["node"], small, [job(op, [1])])
    assert_right(reply, op, [1])


def test_a_bundle_of_layers_runs_any_other_layer_of_its_format(evidence, tmp_path):
    write_bundle(
        tmp_path, bundle_files(evidence, [Operation(m=1, n=8, k=32, weights="q8_0")], [Identity("arm")])
    )
    op = Operation(m=1, n=19, k=96, weights="q8_0", precision="i8", bias=True)
    sizes = [{"m": 2, "n": 40, "k": 64, "batch": 2}]
    given, free = run(["node"], tmp_path, [job(op, (1, 50)), job(op, sizes)])
    assert_right(given, op, (1, 50))
    assert_right(free, op, sizes)


def test_quantised_programs_hold_only_within_their_scratch_and_the_last_class_at_any_m(evidence, tmp_path):
    layer = Operation(m=1, n=1536, k=576, weights="q4")
    write_bundle(tmp_path, bundle_files(evidence, [layer], [Identity("nvidia")]))
    script = """
      import { contents } from "./open.js";
      const [{ fields: { n, k }, shapes, mostRows }] = contents.layers;
      const rows = Array.from({ length: 18 }, (_, power) => 2 ** power);
      const bytes = ({ scratch }, m) => Object.values(scratch).reduce((sum, f) => sum + f(m, n, k), 0);
      const held = (program) => rows.filter((m) => program.holds(m, n, k)).map((m) => bytes(program, m));
      const last = contents.cells.flatMap((cells) => contents.lists[cells[shapes.at(-1)[0]]] ?? []);
      console.log(JSON.stringify([
        Math.max(...contents.settings.flatMap(held)),
        last.map(([program]) => contents.settings[program].holds(mostRows, n, k)),
      ]));
    """
    most, at_the_end = node(script, None, opened_up(tmp_path))
    assert 32e6 < most <= 64e6 and set(at_the_end) == {True}
