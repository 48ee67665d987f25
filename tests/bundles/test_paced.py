"""How the library's kernels are chosen for NVIDIA, and the timings that the choice rests on."""

import asyncio
import json
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import paces, stopwatch
from benchmarks.open_programs import open_program
from webgemm.bundles.grid import WIDE
from webgemm.bundles.paced import open_forms, paced
from webgemm.model import Operation
from webgemm.resources import REFERENCE_RUNS


def test_the_first_choice_is_near_the_best_that_was_recorded():
    shares = []
    for op, timed in paces.recorded(REFERENCE_RUNS / "fitted/open-timings.jsonl.gz", paces.OPEN):
        ranked = (each.kernel_and_params[1] for each in paced(op, [op]))
        chosen = next(us for params in ranked for form, us in timed if form.params == params)
        shares.append(min(us for _, us in timed) / chosen)
    assert len(shares) > 300 and statistics.fmean(shares) > 0.95


def test_a_cell_is_judged_by_shapes_from_all_over_it():
    around = WIDE.around(Operation(m=256, n=1024, k=64))
    for sizes, low, high in (("m", 129, 256), ("n", 724, 1536), ("k", 22, 128)):
        found = [getattr(op, sizes) for op in around]
        assert low <= min(found) < max(found) / 1.5 and max(found) <= high


def test_a_tiling_that_needs_whole_steps_of_k_does_not_lead_its_cell():
    op = Operation(m=4096, n=4096, k=64)
    assert next(paced(op, WIDE.around(op))).kernel_and_params[1]["tile_k"] < 64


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

    # In a thread, since another test's Playwright may hold this one's loop.
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(asyncio.run, answers(Operation(m=5, n=63, k=2051, batch=3))).result()
    assert len(set(found)) == 2 and found[::2] == found[1::2]
