"""How the library's kernels are chosen for NVIDIA, and the timings that the choice rests on."""

import json
import math
import statistics
from types import SimpleNamespace

import pytest

from benchmarks import paces, stopwatch
from benchmarks.open_programs import open_program
from tests.bundles.test_package import node
from webgemm.bundles.grid import WIDE
from webgemm.bundles.kits import option_of
from webgemm.bundles.paced import cost_function, open_forms, paced, paces_for
from webgemm.headless.driver import run_to_end
from webgemm.model import Environment, Operation
from webgemm.resources import REFERENCE_RUNS

SIZES = [(1, 4096, 4096, 1), (5, 1001, 768, 1), (3000, 4, 512, 1), (197, 2304, 768, 1), (512, 64, 512, 12)]


def test_the_first_choice_is_near_the_best_that_was_recorded():
    shares = []
    for op, timed in paces.recorded(REFERENCE_RUNS / "fitted/open-timings.jsonl.gz", paces.OPEN):
        ranked = (each.kernel_and_params[1] for each in paced(op, op))
        chosen = next(us for params in ranked for form, us in timed if form.params == params)
        shares.append(min(us for _, us in timed) / chosen)
    assert len(shares) > 300 and statistics.fmean(shares) > 0.95


def test_a_cell_is_judged_by_a_shape_within_it():
    for op in (Operation(m=m, n=1024, k=64) for m in (256, 512, 1024, 2048)):
        found = WIDE.somewhere_in(op)
        assert op.m / 2 < found.m <= op.m and 512 <= found.n <= 2048 and 22 <= found.k <= 128 and found != op


def test_a_tiling_that_needs_whole_steps_of_k_does_not_lead_its_cell():
    op = Operation(m=4096, n=4096, k=64)
    assert next(paced(op, WIDE.somewhere_in(op))).kernel_and_params[1]["tile_k"] < 64


@pytest.mark.parametrize("weights", ["dense", "q4", "q6_k"])
def test_javascript_foresees_what_python_does(weights):
    ops = [Operation(m=m, n=n, k=k, batch=b, weights=weights) for m, n, k, b in SIZES]
    calls, expected = [], []
    for op in ops:
        ranking = list(paced(op, op))
        options = [option_of(ranked, op) for ranked in ranking]
        splits = [ranked.kernel_and_params[1]["split_k"] for ranked in ranking]
        own = zip(splits, (paces_for(option.form, op) for option in options), strict=True)
        calls.append([[op.m, op.n, op.k, op.batch, *each] for each in own])
        expected.append([ranking[0].share / ranked.share for ranked in ranking])
    script = f"""const cost = {cost_function()};
      console.log(JSON.stringify(JSON.parse(process.argv[1]).map((all) => all.map((x) => cost(...x)))));"""
    for costs, ratios in zip(node(script, calls), expected, strict=True):
        # Paces are shipped with two digits.
        assert [cost / costs[0] for cost in costs] == pytest.approx(ratios, rel=0.06)


@pytest.mark.slow
def test_the_library_orders_its_kernels_at_a_calls_own_sizes(library):
    recorded = list(paces.recorded(REFERENCE_RUNS / "fitted/open-timings.jsonl.gz", paces.OPEN))[::4]
    script = """
      import { alignmentAt, alignmentsOf, contents, derived, picksFor } from "./ranked.js";
      const ranked = ([m, n, k, batch, transB]) => {
        const fields = { ...contents.defaults, m, n, k, batch, transB };
        const alignments = alignmentsOf(contents.general, fields);
        const alignment = alignments[alignmentAt(alignments, fields)];
        const [own] = derived(contents, fields, alignment, false);
        const picks = picksFor(own, { vendor: "nvidia", software: false }, alignment, [fields]);
        return picks.slice(0, 1).map(([program]) => own.settings[program].params);
      };
      console.log(JSON.stringify(JSON.parse(process.argv[1]).map(ranked)));
    """
    exports = "export { alignmentAt, alignmentsOf, derived, picksFor };"
    (library / "ranked.js").write_text((library / "open.js").read_text() + exports)
    firsts = node(script, [[op.m, op.n, op.k, op.batch, op.trans_b] for op, _ in recorded], library)
    shares = [
        min(us for _, us in timed) / own
        for (_, timed), first in zip(recorded, firsts, strict=True)
        for form, own in timed
        if [form.params] == first
    ]
    assert len(shares) > 0.7 * len(recorded) and statistics.fmean(shares) > 0.95


@pytest.mark.parametrize(("weights", "holds"), [("q4", False), ("dense", True)])
def test_a_shader_for_any_size_gives_way_where_quantised_weights_bound_its_scratch(weights, holds):
    op = Operation(m=512, n=4096, k=14336, weights=weights)
    form = next(f for f in open_forms(op) if f.params.get("repack") and f.split == 2)
    assert open_program(form, op)
    assert bool(open_program(form, op.but(m=1024))) == holds


@pytest.mark.parametrize("limit", [256, 1024])
def test_only_forms_that_the_device_can_run_are_drawn_and_a_seed_repeats_them(limit):
    limits = dict.fromkeys(["maxComputeInvocationsPerWorkgroup", "maxComputeWorkgroupSizeX"], limit)
    op, device = Operation(m=1, n=64, k=64), Environment(webgpu={"limits": limits})
    first, again = (paces.drawn(op, paces.OPEN._replace(forms_a_product=8), device, 1)[0] for _ in range(2))
    threads = {form.name: form.params.get("threads", 0) for form in open_forms(op)}
    assert first == again and len(first) == 8
    assert max(threads[name] for name, _ in first) == limit


@pytest.mark.slow
def test_timings_are_collected_into_a_record_that_can_be_fitted(monkeypatch, tmp_path):
    op, shaders = Operation(m=1, n=64, k=64), paces.OPEN._replace(forms_a_product=2)
    monkeypatch.setattr(stopwatch, "_WARMING", Operation(m=8, n=8, k=8))
    monkeypatch.setattr(stopwatch, "_FULL_CLOCK", math.inf)
    monkeypatch.setattr(paces, "_VARIANTS", [{}])
    monkeypatch.setattr(paces, "random_product", lambda seed: op)
    # Its start, then a look before each product.
    monkeypatch.setattr(paces, "time", SimpleNamespace(time=iter([0, 0, 2]).__next__))
    run_to_end(paces.collect(tmp_path / "timings.gz", 1, False, shaders))
    [(found, timed)] = paces.recorded(tmp_path / "timings.gz", shaders)
    assert (found, len(timed)) == (op, 2)


@pytest.mark.slow
def test_the_programs_that_are_timed_give_the_baked_answer(monkeypatch):
    monkeypatch.setattr(stopwatch, "_WARMING", Operation(m=8, n=8, k=8))

    async def answers(op):
        small = (f for f in open_forms(op) if f.split == 2 and f.params.get("threads", 0) <= 256)
        forms = {f.kernel.name: f for f in small}.values()
        pairs = [(open_program(form, op), form.kernel.render(form.params, op)) for form in forms]
        async with stopwatch.stopwatch(1) as watch:
            programs = json.dumps([program.model_dump(mode="json") for pair in pairs for program in pair])
            await watch.compile(watch.pages[0], op, programs)
            return await watch.answers(watch.pages[0], op)

    found = run_to_end(answers(Operation(m=5, n=63, k=2051, batch=3)))
    assert len(set(found)) == 2 and found[::2] == found[1::2]
