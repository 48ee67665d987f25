"""Times the families' known settings on random products, and fits the paces by which they are ranked.

The timings are added to the record, and fitted with the reference runs' trials. With --seconds 0 it only
fits, and with --quantised it times only such layers, first those of `rows`. It ends by saying how well such
a fit picks on products that were left out of it.
"""

import asyncio
import gzip
import json
import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, count
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from playwright.async_api import Page

from benchmarks import rows
from benchmarks.fitting import Timed, fitted, shares_when_left_out
from benchmarks.shared import Record
from benchmarks.stopwatch import stopwatch
from webgemm.kernels.starts import foreseen, forms_of
from webgemm.kernels.timing import FITTED_CORES, PACES, case_of
from webgemm.model import Operation
from webgemm.model.files import load_run
from webgemm.resources import REFERENCE_RUNS

_FORMS_A_PRODUCT, _SPLITS_A_TILING = 14, 2
_BROWSERS = 12
_MOST_FLOPS, _MOST_WEIGHTS = 7e10, 7e7
_VARIANTS: list[dict[str, Any]] = [
    *[{}] * 6,
    *[{"trans_b": True}] * 2,
    *[{"weights": "q4"}] * 4,
    *({"weights": name} for name in ("q4_0", "q4_k", "q6_k", "int8")),
    *[{"weights": "q4", "precision": "i8"}] * 2,
]


def random_product(seed: int) -> Operation:
    rng, variant = random.Random(seed), _VARIANTS[seed % len(_VARIANTS)]
    step = rng.choice([1, 1, 8, 64, 128, 128, 128]) if "weights" not in variant else 256

    def size(low: int, high: int, step: int = step) -> int:
        return step * max(1, round(low * (high / low) ** rng.random() / step))

    while True:
        layer = size(512, 16384), size(512, 16384)
        shapes = [(1, *layer), (size(2, 8, 1), *layer), *[(size(4, 128, 1), *layer)] * 2]
        shapes += [(size(64, 4096, rng.choice([1, step])), size(128, 6000), size(128, 6000))] * 2
        if "weights" not in variant:
            shapes += [shapes[-1], (layer[0], size(1, 48, min(step, 4)), layer[1])]
            shapes += [(size(512, 6000), size(512, 6000), size(4, 48, min(step, 4)))]
        op = Operation(**dict(zip("mnk", rng.choice(shapes), strict=True)), **variant)
        if op.flops < _MOST_FLOPS and op.n * op.k < _MOST_WEIGHTS:
            return op


def drawn(op: Operation) -> tuple[list[tuple[str, int]], str]:
    """Forms that the present paces expect to be near the best, with their programs."""
    ranked = foreseen(forms_of(op), op, FITTED_CORES)
    ranked.sort(key=lambda timed: math.log(timed[0]) + random.gauss(0, 0.12))
    splits: dict[str, Iterator[int]] = defaultdict(count)
    forms = [form for _, form in ranked if next(splits[form.name]) < _SPLITS_A_TILING][:_FORMS_A_PRODUCT]
    programs = [form.kernel.render(form.params, op).model_dump(mode="json") for form in forms]
    return [(form.name, form.split) for form in forms], json.dumps(programs)


async def collect(record: Path, seconds: float, quantised: bool) -> None:
    """Compiling takes most of the time, so several browsers do it, and take turns on the GPU."""
    ops: Iterator[Operation] = map(random_product, count(int(time.time())))
    if quantised:
        ops = (op for op in chain(rows.products(), ops) if op.quantised)
    end = time.time() + seconds

    async def work(page: Page) -> None:
        while time.time() < end:
            forms, programs = await asyncio.get_running_loop().run_in_executor(pool, drawn, op := next(ops))
            if (times := await watch.time(page, op, programs)) and min(times) > 0:
                timed = [[*form, round(us, 2)] for form, us in zip(forms, times, strict=True)]
                with gzip.open(record, "at") as file:
                    print(json.dumps([op.model_dump(exclude_defaults=True), timed]), file=file)

    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        async with stopwatch(_BROWSERS) as watch:
            await asyncio.gather(*map(work, watch.pages))


def recorded(record: Path) -> Iterator[Timed]:
    for fields, listed in map(json.loads, gzip.decompress(record.read_bytes()).splitlines()):
        op, times = Operation(**fields), {(name, split): us for name, split, us in listed}
        yield op, [(form, us) for form in forms_of(op) if (us := times.get((form.name, form.split)))]


def in_the_reference_runs() -> Iterator[Timed]:
    for run in map(load_run, sorted(REFERENCE_RUNS.glob("h200-*.json"))):
        for op in (op for op in run.operations() if op.element_bytes == 4):
            own = [(r.params, 1000 * r.median_ms) for r in run.results if r.operation == op and r.median_ms]
            timed = [(form, us) for form in forms_of(op) for params, us in own if params == form.params]
            if len(timed) > 2:
                yield op, timed


def write_paces(products: Sequence[Timed]) -> None:
    offered = {(case_of(op), form.name) for op in map(random_product, range(2000)) for form in forms_of(op)}
    cases = (
        f'"{case}": {{\n' + ",\n".join(f' "{name}": {each}' for name, each in named.items()) + "\n}"
        for case, named in fitted(products, sorted(offered)).items()
    )
    PACES.write_text("{\n" + ",\n".join(cases) + "\n}\n")


def main(record: Record, seconds: float = 200, quantised: bool = False) -> None:
    if seconds:
        asyncio.run(collect(record, seconds, quantised))
    products = [*recorded(record), *in_the_reference_runs()]
    write_paces(products)
    shares = sorted(shares_when_left_out(products))
    print(f"{len(shares)} products, as shares of the best form timed: mean {statistics.fmean(shares):.3f}")
    print(f"19 in 20 reach {shares[len(shares) // 20]:.2f}")
