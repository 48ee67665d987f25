"""Tunes layers at 1 to 128 rows, and at one row in each format, against a dispatch that only reads weights.

It uses only the flags that turn WebGPU on. With --plot it also draws time against M.
"""

import asyncio
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.shared import Record, Show, Software, markdown, one_browser, save_record
from benchmarks.stopwatch import stopwatch
from webgemm.model import ComputePass, Operation, Result, Run, WebGpuProgram
from webgemm.model.files import load_run
from webgemm.model.tensors import ceil_div
from webgemm.model.weights import WEIGHT_FORMATS
from webgemm.probes.memory import THREADS, stream_pass
from webgemm.reports import charts
from webgemm.reports.charts import Axis, Point, Series
from webgemm.reports.run.drawing import inlined_assets
from webgemm.reports.templates import TEMPLATES
from webgemm.reports.wording import figure

_ROWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
LAYERS = (Operation(m=1, n=4096, k=14336, weights="q4"), Operation(m=1, n=8192, k=2048, weights="q4"))
_OTHERS = (LAYERS[0].but(m=16, precision="i8"), LAYERS[0].but(weights="dense"))
_IN_EACH_FORMAT = tuple(LAYERS[0].but(weights=weights) for weights in WEIGHT_FORMATS)
_LOADS_A_THREAD = (1, 2, 4, 8)
_ROUNDS, _SAMPLE_MS = 9, 2
_NEAR = 1.05
_PAGE = '{% extends "offline.html" %}{% block content %}{{ drawn }}{% endblock %}'


def products() -> list[Operation]:
    at_each_m = (layer.but(m=m) for layer in LAYERS for m in _ROWS)
    return list(dict.fromkeys((*at_each_m, *_OTHERS, *_IN_EACH_FORMAT)))


def reader(op: Operation, loads: int) -> WebGpuProgram:
    """The bandwidth probe, on as many bytes as the weights have. At this threshold it stores nothing."""
    groups, source = ceil_div(op.weight_bytes, 16 * loads * THREADS), stream_pass("read", 4, loads).source
    reading = ComputePass(
        label="read",
        source=source,
        bindings=["args", "sums", "b"],
        groups=groups,
        workgroups=(min(groups, 32768), ceil_div(groups, 32768)),
    )
    return WebGpuProgram(
        tensors={},
        buffers={"b": op.weight_bytes, "sums": 2**14},
        uniforms={"args": [0, 2**32 - 1, *[0] * 6]},
        passes=[reading],
    )


async def reading_us(ops: Sequence[Operation]) -> dict[str, float]:
    """By the weights' bytes."""
    found = {}
    async with stopwatch(1) as watch:
        for size, op in {op.weight_bytes: op for op in ops}.items():
            programs = json.dumps([reader(op, loads).model_dump() for loads in _LOADS_A_THREAD])
            if times := await watch.time(watch.pages[0], op, programs, _ROUNDS, _SAMPLE_MS):
                found[str(size)] = round(min(times), 2)
    return found


async def measure(record: Path, budget_s: float, software: bool) -> None:
    limits, runs = await reading_us(products()), []
    async with one_browser(software=software, visitor=not software) as browser:
        for op in products():
            print(f"Measuring {op}", flush=True)
            runs.append(await browser.tune(op, budget_s))
            save_record(record, runs, reading_us=limits)


def _us(result: Result) -> float:
    return 1000 * (result.median_ms or 0)


def _limit_us(run: Run, op: Operation) -> float | None:
    limits: dict[str, float] = (run.model_extra or {}).get("reading_us", {})
    return limits.get(str(op.weight_bytes))


def _curve(run: Run, layer: Operation) -> list[Result]:
    return [winner for m in _ROWS if (winner := run.winner(layer.but(m=m), "webgpu"))]


def _cells(run: Run, op: Operation) -> tuple[str, str]:
    """Its time, and its speed as a share of reading alone."""
    winner, limit = run.winner(op, "webgpu"), _limit_us(run, op)
    return figure(_us(winner)) if winner else "", f"{limit / _us(winner):.2f}" if winner and limit else ""


def rows_table(run: Run) -> str:
    """A column for each M."""
    lines = []
    for layer in LAYERS:
        times, shares = zip(*(_cells(run, layer.but(m=m)) for m in _ROWS), strict=True)
        limit = figure(_limit_us(run, layer) or 0)
        titles = f"N = {layer.n}, K = {layer.k}, µs", f"Of reading alone ({limit} µs)"
        for title, cells in zip(titles, (times, shares), strict=True):
            lines.append({"M": title, **dict(zip(map(str, _ROWS), cells, strict=True))})
    return markdown(lines)


def formats_table(run: Run) -> str:
    def rate(op: Operation) -> float:
        return op.weight_bytes / _us(winner) if (winner := run.winner(op, "webgpu")) else math.nan

    lines = []
    for op in (op for op in _IN_EACH_FORMAT if run.winner(op, "webgpu")):
        (us, share), block = _cells(run, op), op.tensors()["b"].format
        size = f"{block.values} in {block.bytes}" if op.storage == "gguf" else ""
        line = {"`weights`": f"`{op.weights}`", "Block: values in bytes": size, "µs": us}
        lines.append(
            line
            | {"Of `q4`'s bytes a second": f"{rate(op) / rate(LAYERS[0]):.2f}", "Of reading alone": share}
        )
    return markdown(lines)


def dips(run: Run) -> Iterator[str]:
    """Where fewer rows take clearly longer than more."""
    for layer in LAYERS:
        curve = _curve(run, layer)
        for place, fewer in enumerate(curve):
            more = min(curve[place:], key=_us)
            if _us(fewer) > _NEAR * _us(more):
                yield f"{fewer.shape} takes {_us(fewer) / _us(more) - 1:.0%} longer than {more.shape}."


async def draw(run: Run, picture: Path) -> None:
    series = []
    for colour, layer in enumerate(LAYERS):
        name = f"N = {layer.n}, K = {layer.k}"
        series.append(Series(name, [Point(r.m, _us(r)) for r in _curve(run, layer)], colour=str(colour)))
        if limit := _limit_us(run, layer):
            level = [Point(m, limit) for m in (_ROWS[0], _ROWS[-1])]
            series.append(Series(f"{name}, reading alone", level, dots=False, colour=str(colour)))
    drawn = charts.plot("A q4 layer's time", series, Axis("Rows", log=2), Axis("µs", log=2))
    async with one_browser(software=True) as browser, browser.fresh_page() as page:
        await page.set_content(TEMPLATES.from_string(_PAGE).render(assets=inlined_assets([]), drawn=drawn))
        await page.set_viewport_size({"width": 1120, "height": 300})  # or the figure stretches to fill it
        await page.locator("figure").screenshot(path=picture)


def main(
    record: Record,
    show: Show = False,
    budget: float = 5,
    plot: Path | None = None,
    software: Software = False,
) -> None:
    if not show:
        asyncio.run(measure(record, budget, software))
    run = load_run(record)
    others = ("{}: {} µs, {} of reading alone.".format(op, *_cells(run, op)) for op in _OTHERS)
    print(rows_table(run), formats_table(run), *others, *dips(run), sep="\n\n")
    if plot:
        asyncio.run(draw(run, plot))
