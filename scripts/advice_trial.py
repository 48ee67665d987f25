"""Measures the table in docs/advice.md: the advice and the default against a fresh tune, on unseen shapes.

With --show it prints a run file's table again.
"""

import argparse
import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.async_api import Browser, Page

from webgemm.advice.adviser import Adviser
from webgemm.advice.caller import Caller
from webgemm.advice.defaults import default_setting
from webgemm.api import load_run, save_run
from webgemm.headless.driver import Driver, driving
from webgemm.headless.job import Job
from webgemm.headless.journal import Journal
from webgemm.headless.sweep import Sweep
from webgemm.kernels import kernels
from webgemm.model import Environment, Operation, Run, Shape, WebGpu
from webgemm.plans.settings import Entry, RunSettings
from webgemm.reports.run.merging import merge_runs

SHAPES = (
    "320x320x320",
    "896x896x896",
    "2560x2560x2560",
    "1000x1536x384",
    "777x1023x515",
    "3001x2999x1027",
    "197x768x3072",
    "1x5120x2048",
    "3x2304x6144",
    "24x3584x3584",
    "6000x12x2000",
    "3000x5000x24",
)
_LEAST_BUDGET_S = 3


@dataclass
class OneBrowser(Driver):
    """Gives each sweep a new page, and with it a new device, where a sweep would start a new browser."""

    shared: Browser | None = None

    @asynccontextmanager
    async def fresh_page(self, flags: Sequence[str]) -> AsyncIterator[Page]:
        if not (self.shared and self.shared.is_connected()):
            async with super().fresh_page(flags) as page:
                yield page
            return
        async with await self.shared.new_context() as context:
            yield await context.new_page()


async def measure(driver: Driver, adviser: Adviser, op: Operation, budget_s: float, hardware: bool) -> Run:
    async def sweep(**settings: Any) -> Run:
        job = Job(settings=RunSettings(shapes=[op.shape], seed=1, **settings), require_hardware=hardware)
        return await Sweep(Journal(job)).measure(driver)

    # Naming the families spends the whole budget on them, and none on probes and classics.
    contenders = (k for k in kernels().values() if k.role == "contender" and k.api == "webgpu")
    suited = [k.name for k in contenders if not k.refusal(op) and k.starts(op, Environment(webgpu=WebGpu()))]
    tune = await sweep(plan="tune", kernels=suited, precisions=[op.precision], budget=budget_s)
    winner = tune.winner(op, "webgpu")
    if winner is None:
        raise RuntimeError("the tune published nothing")
    [advised] = adviser.rank(op, Caller.of(tune.environment), count=1)
    kernel, params = default_setting(op)
    field = {
        "tuned": {"kernel": winner.kernel, "params": winner.params},
        "advised": {"kernel": advised.kernel, "params": advised.params},
        "default": {"kernel": kernel.name, "params": params},
    }
    entries = [Entry.model_validate({**setting, "operation": op}) for setting in field.values()]
    retimed = await sweep(plan="retime", entries=entries)

    def gflops(setting: dict[str, Any]) -> float:
        same = (r for r in retimed.results if (r.kernel, r.params) == (setting["kernel"], setting["params"]))
        return next(same).gflops or 0

    source = advised.evidence.operation.shape if advised.evidence else "default"
    row = {"shape": str(op.shape), "from": str(source), "budget_s": budget_s}
    row |= {role: {**setting, "gflops": gflops(setting)} for role, setting in field.items()}
    return merge_runs([tune, retimed], force=True).model_copy(update={"advice_trial": [row]})


def rows_of(run: Run) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = run.model_dump()["advice_trial"]
    return rows


def table(rows: Sequence[dict[str, Any]]) -> str:
    def shares(role: str) -> list[float]:
        return [row[role]["gflops"] / (row["tuned"]["gflops"] or float("nan")) for row in rows]

    advised, default = shares("advised"), shares("default")
    lines = [
        "| Shape | Tuned, GFLOPS | Advised | From | Advised / tuned | Default / tuned |",
        "|---|--:|---|---|--:|--:|",
    ]
    lines += [
        f"| {row['shape']} | {row['tuned']['gflops']:,.0f} | `{row['advised']['kernel']}` | {row['from']} "
        f"| {own:.2f} | {usual:.2f} |"
        for row, own, usual in zip(rows, advised, default, strict=True)
    ]
    for name, summary in (("Mean", statistics.fmean), ("Worst", min)):
        lines.append(f"| **{name}** | | | | **{summary(advised):.2f}** | **{summary(default):.2f}** |")
    return "\n".join(lines)


async def trial(arguments: argparse.Namespace) -> None:
    deadline = time.monotonic() + arguments.seconds
    ops = [Operation.of(Shape.parse(shape)) for shape in arguments.shape or SHAPES]
    runs: list[Run] = []
    overheads = [5.0]
    with Adviser.from_runs() as adviser:
        async with driving() as usual, usual.fresh_page(Job().flags) as first:
            driver = OneBrowser(**vars(usual), shared=first.context.browser)
            for done, op in enumerate(ops):
                began = time.monotonic()
                affordable = (deadline - began) / (len(ops) - done) - statistics.median(overheads)
                budget_s = round(min(arguments.budget, max(_LEAST_BUDGET_S, affordable)), 1)
                print(f"Measuring {op}, with {budget_s} s of tuning", flush=True)
                try:
                    runs.append(await measure(driver, adviser, op, budget_s, not arguments.software))
                except RuntimeError as error:
                    print(f"{op} is left out: {error}", flush=True)
                    continue
                rows = [row for run in runs for row in rows_of(run)]
                save_run(
                    merge_runs(runs, force=True).model_copy(update={"advice_trial": rows}), arguments.run
                )
                overheads.append(time.monotonic() - began - budget_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run file to write, after each shape")
    parser.add_argument("--show", action="store_true", help="read the run file, and measure nothing")
    parser.add_argument("--shape", action="append", help="in place of the usual dozen; repeatable")
    parser.add_argument("--budget", type=float, default=7, help="seconds of tuning a shape")
    parser.add_argument("--seconds", type=float, default=160, help="tunes are cut short to end within this")
    parser.add_argument("--software", action="store_true", help="allow a software renderer")
    arguments = parser.parse_args()
    if not arguments.show:
        asyncio.run(trial(arguments))
    print(table(rows_of(load_run(arguments.run))))


if __name__ == "__main__":
    main()
