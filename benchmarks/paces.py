"""Times the families' known settings on random products, and fits the paces by which they are ranked.

The timings are added to the record, and fitted with the reference runs' trials. With --seconds 0 it only
fits, and with --quantised it times only such layers, first those of `rows`. With --library it times the
library's dense shaders, which have a record and paces of their own. It ends by saying how well such a fit
picks on products that were left out of it.
"""

import asyncio
import gzip
import json
import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, count, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from playwright.async_api import Page

from benchmarks import rows
from benchmarks.fitting import Timed, fitted, shares_when_left_out
from benchmarks.open_programs import open_program
from benchmarks.shared import Record
from benchmarks.stopwatch import stopwatch
from webgemm.bundles.paced import open_forms
from webgemm.kernels.starts import Form, foreseen, forms_of
from webgemm.kernels.timing import FITTED_CORES, OPEN_PACES, PACES, case_of
from webgemm.model import Environment, Operation, Program
from webgemm.model.files import load_run
from webgemm.resources import REFERENCE_RUNS

_SPLITS_A_TILING = 2
_MOST_FLOPS, _MOST_VALUES = 7e10, 7e7
# A browser for each, so that the library's shaders are compiled once.
_VARIANTS: list[dict[str, Any]] = [
    *[{}] * 4,
    *[{"trans_b": True}] * 3,
    *[{"weights": "q4"}] * 2,
    *({"weights": name} for name in ("q4_0", "q4_k", "q6_k", "int8")),
    {"weights": "q4", "precision": "i8"},
]


class Shaders(NamedTuple):
    paces: Path
    forms_of: Callable[[Operation], list[Form]]
    program: Callable[[Form, Operation], Program | None]
    dense_only: bool
    forms_a_product: int
    sample_ms: float
    doubt: float
    """How far from what is foreseen a form may prove, as a logarithm."""

    def serves(self, op: Operation) -> bool:
        return not (self.dense_only and op.quantised)


def _baked_program(form: Form, op: Operation) -> Program:
    return form.kernel.render(form.params, op)


BAKED = Shaders(PACES, forms_of, _baked_program, False, 14, 0.6, 0.12)
OPEN = Shaders(OPEN_PACES, open_forms, open_program, True, 24, 0.3, 0.2)


def random_product(seed: int) -> Operation:
    rng, variant = random.Random(seed), _VARIANTS[seed % len(_VARIANTS)]
    step = rng.choice([1, 1, 8, 32, 64, 128, 128]) if "weights" not in variant else 256

    def size(low: int, high: int, step: int = step) -> int:
        return step * max(1, round(low * (high / low) ** rng.random() / step))

    while True:
        layer, fine = (size(512, 16384), size(512, 16384)), min(step, 4)
        shapes: list[tuple[int, ...]] = [
            (1, *layer),
            (size(2, 8, 1), *layer),
            *[(size(4, 128, 1), *layer)] * 2,
        ]
        shapes += [(size(64, 4096, rng.choice([1, step])), size(128, 6000), size(128, 6000))] * 2
        if "weights" not in variant:
            shapes += [shapes[-1], shapes[-1], (layer[0], size(1, 48, fine), layer[1])]
            shapes += [(size(512, 6000), size(512, 6000), size(4, 256, fine))]
            shapes += [(size(1, 256, 1), size(16, 1024), size(32, 2048))]
            tokens, head, heads = size(64, 4096), size(32, 128, min(step, 16)), size(2, 64, 1)
            shapes += [(tokens, tokens, head, heads), (tokens, head, tokens, heads)]
        op = Operation(**dict(zip(("m", "n", "k", "batch"), rng.choice(shapes), strict=False)), **variant)
        if op.flops < _MOST_FLOPS and op.batch * max(op.n * op.k, op.m * op.k, op.m * op.n) < _MOST_VALUES:
            return op


def drawn(
    op: Operation, shaders: Shaders, device: Environment, seed: int
) -> tuple[list[tuple[str, int]], str]:
    """Forms that the device can run and the present paces expect to be near the best, with their programs."""
    ranked, rng = foreseen(shaders.forms_of(op), op, FITTED_CORES, shaders.paces), random.Random(seed)
    ranked.sort(key=lambda timed: math.log(timed[0]) + rng.gauss(0, shaders.doubt))
    splits: dict[str, Iterator[int]] = defaultdict(count)
    forms = (form for _, form in ranked if next(splits[form.name]) < _SPLITS_A_TILING)
    able = (form for form in forms if not form.kernel.obstacle(form.params, op, device))
    made = ((form, program) for form in able if (program := shaders.program(form, op)))
    taken = list(islice(made, shaders.forms_a_product))
    programs = [program.model_dump(mode="json") for _, program in taken]
    return [(form.name, form.split) for form, _ in taken], json.dumps(programs)


async def collect(record: Path, seconds: float, quantised: bool, shaders: Shaders) -> None:
    """Compiling takes most of the time, so several browsers do it, and take turns on the GPU."""
    start = int(time.time())
    first = iter([op for op in rows.products() if op.quantised and quantised])

    def wanted(op: Operation) -> bool:
        return op.quantised if quantised else shaders.serves(op)

    seeds = [seed for seed in range(start, start + len(_VARIANTS)) if wanted(random_product(seed))]

    async def work(page: Page, seed: int) -> None:
        device, draws = await watch.environment(), count(seed)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            for op in chain(first, map(random_product, count(seed, len(_VARIANTS)))):
                if time.time() > start + seconds:
                    return
                forms, programs = await asyncio.wrap_future(
                    pool.submit(drawn, op, shaders, device, next(draws))
                )
                times = await watch.time(page, op, programs, sample_ms=shaders.sample_ms)
                if times and min(times) > 0:
                    timed = [[*form, round(us, 2)] for form, us in zip(forms, times, strict=True)]
                    with gzip.open(record, "at") as file:
                        print(json.dumps([op.model_dump(exclude_defaults=True), timed]), file=file)

    async with stopwatch(len(seeds)) as watch:
        await asyncio.gather(*map(work, watch.pages, seeds))


def recorded(record: Path, shaders: Shaders) -> Iterator[Timed]:
    for fields, listed in map(json.loads, gzip.decompress(record.read_bytes()).splitlines()):
        op, times = Operation(**fields), {(name, split): us for name, split, us in listed}
        timed = [(form, us) for form in shaders.forms_of(op) if (us := times.get((form.name, form.split)))]
        if timed:
            yield op, timed


def in_the_reference_runs() -> Iterator[Timed]:
    for run in map(load_run, sorted(REFERENCE_RUNS.glob("h200-*.json"))):
        for op in (op for op in run.operations() if op.element_bytes == 4):
            own = [(r.params, 1000 * r.median_ms) for r in run.results if r.operation == op and r.median_ms]
            timed = [(form, us) for form in forms_of(op) for params, us in own if params == form.params]
            if len(timed) > 2:
                yield op, timed


def write_paces(products: Sequence[Timed], shaders: Shaders) -> None:
    ops = filter(shaders.serves, map(random_product, range(2000)))
    offered = {(case_of(op), form.name) for op in ops for form in shaders.forms_of(op)}
    cases = (
        f'"{case}": {{\n' + ",\n".join(f' "{name}": {each}' for name, each in named.items()) + "\n}"
        for case, named in fitted(products, sorted(offered)).items()
    )
    shaders.paces.write_text("{\n" + ",\n".join(cases) + "\n}\n")


def main(record: Record, seconds: float = 200, quantised: bool = False, library: bool = False) -> None:
    shaders = OPEN if library else BAKED
    if seconds:
        asyncio.run(collect(record, seconds, quantised, shaders))
    products = [*recorded(record, shaders), *(() if library else in_the_reference_runs())]
    write_paces(products, shaders)
    shares = sorted(shares_when_left_out(products))
    print(f"{len(shares)} products, as shares of the best form timed: mean {statistics.fmean(shares):.3f}")
    print(f"19 in 20 reach {shares[len(shares) // 20]:.2f}")
