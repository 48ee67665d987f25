"""Measures the table in docs/bundles.md: bundles, as an application calls them, against `tune` and a rival.

Run it as `python -m scripts.bundle_trial`. With --show it prints a run file's table again.
"""

import argparse
import asyncio
import gzip
import statistics
import time
import traceback
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from playwright.async_api import Page, Route
from pydantic.alias_generators import to_camel

from scripts.advice_trial import OneBrowser
from scripts.bundle_table import table
from webgemm.advice.adviser import Adviser
from webgemm.api import load_run, save_run
from webgemm.bundles.package import bundle_files
from webgemm.headless.browser import choose_flags
from webgemm.headless.driver import Driver, driving
from webgemm.headless.job import Job
from webgemm.headless.journal import Journal
from webgemm.headless.sweep import Sweep
from webgemm.kernels import kernels
from webgemm.kernels.standalone import export_kernel
from webgemm.layers import Inventory, Layer
from webgemm.layers.typical import LLAMA_3_8B
from webgemm.model import Environment, Operation, Problem, Run, WebGpu
from webgemm.peers.packages import ONNXRUNTIME
from webgemm.plans.settings import RunSettings
from webgemm.reports.run.merging import merge_runs

ROWS = (1, 3, 17, 100, 777, 2000)
_TURN_ON_WEBGPU = ("--enable-unsafe-webgpu", "--ignore-gpu-blocklist")
_LEAST_BUDGET_S = 3
_LONGEST_ROW_S = 45
_AFTER_THE_TUNES_S = 42
_FEW_COPIES = 8
_TINY_MODEL = Inventory(
    name="two small layers",
    layers=(Layer(n=64, k=128, weights="q4", count=3), Layer(n=96, k=64, weights="q4", count=2)),
)


def _layer(op: Operation) -> dict[str, Any]:
    return {to_camel(name): value for name, value in op}


@dataclass
class Trial:
    arguments: argparse.Namespace
    flags: list[str]
    driver: Driver
    deadline: float
    figures: dict[str, Any] = field(default_factory=dict)
    tunes: dict[Operation, Run] = field(default_factory=dict)
    served: dict[str, str] = field(default_factory=dict)

    def serve(self, name: str, text: str) -> str:
        self.served[f"{name}.js"] = text
        return f"/trial/{name}.js"

    def bundle(self, name: str, ops: Sequence[Operation], runs: Sequence[Run] = ()) -> str:
        with Adviser.from_runs(runs) as adviser:
            return self.serve(name, bundle_files(adviser, ops)["index.js"])

    async def open(self, page: Page) -> None:
        async def reply(route: Route) -> None:
            text = self.served.get(route.request.url.rpartition("/")[2])
            await route.fulfill(body=text or "", content_type="text/javascript" if text else "text/html")

        self.serve("page", Path(__file__).with_suffix(".mjs").read_text(encoding="utf-8"))
        await page.route("**/trial/*", reply)
        await page.goto(f"{self.driver.url}/trial/blank")

    async def call(self, page: Page, name: str, **request: Any) -> Any:
        script = "async ([name, request]) => (await import('/trial/page.js'))[name](request)"
        return await page.evaluate(script, [name, request])

    async def alone(self, name: str, **request: Any) -> Any:
        async with self.driver.fresh_page(self.flags) as page:
            await self.open(page)
            return await self.call(page, name, **request)

    async def row(self, name: str, work: Awaitable[Any]) -> Any:
        """A failure costs only this row. Whatever has been measured is saved."""
        print(f"{name}, with {self.deadline - time.monotonic():.0f} s left", flush=True)
        try:
            self.figures[name] = await asyncio.wait_for(work, self.arguments.patience)
        except Exception as error:
            traceback.print_exc(limit=-1)
            self.figures.setdefault("failures", {})[name] = repr(error)[:500]
        empty = Run(format=1, id=uuid4(), plan="tune", environment=Environment(), results=[])
        runs = list(self.tunes.values())
        run = merge_runs(runs, force=True) if len(runs) > 1 else runs[0] if runs else empty
        save_run(run.model_copy(update={"bundle_trial": self.figures}), self.arguments.run)
        return self.figures.get(name)

    async def decoding(self, model: Inventory) -> None:
        ops = [layer.operation(1) for layer in model.layers]
        url = self.bundle("model", ops)
        self.figures["model"] = {
            "name": model.name,
            "gzipped": len(gzip.compress(self.served["model.js"].encode())),
        }
        layers = [
            {"layer": _layer(op), "problem": Problem.of(op).model_dump(), "count": layer.count}
            for op, layer in zip(ops, model.layers, strict=True)
        ]
        most = max(layer.count for layer in model.layers)
        async with self.driver.fresh_page(self.flags) as page:
            await self.open(page)
            for name, request in (
                ("ourStep", {"url": url}),
                ("rivalStep", {"folder": f"/peers/{ONNXRUNTIME.folder}"}),
            ):
                for copies in (most, _FEW_COPIES):
                    if await self.row(name, self.call(page, name, layers=layers, copies=copies, **request)):
                        break

    async def tune(self, op: Operation, budget_s: float) -> dict[str, Any]:
        # Naming the families spends the whole budget on them, and none on probes and classics.
        able = (
            k for k in kernels().values() if k.role == "contender" and k.api == "webgpu" and not k.refusal(op)
        )
        suited = [k.name for k in able if k.starts(op, Environment(webgpu=WebGpu()))]
        settings = RunSettings(
            plan="tune", shapes=[op.shape], kernels=suited, budget=budget_s, seed=1, **op.variant
        )
        job = Job(settings=settings, flags=self.flags, require_hardware=not self.arguments.tiny)
        run = await Sweep(Journal(job)).measure(self.driver)
        if not (winner := run.winner(op, "webgpu")):
            raise RuntimeError("the tune published nothing")
        self.tunes[op] = run
        return {
            "budget_s": budget_s,
            "kernel": winner.kernel,
            "params": winner.params,
            "gflops": winner.gflops,
        }

    async def tune_all(self, ops: Sequence[Operation]) -> None:
        overheads = [3.0]
        for done, op in enumerate(ops):
            began = time.monotonic()
            left = self.deadline - _AFTER_THE_TUNES_S - began
            if left < _LEAST_BUDGET_S:
                return
            affordable = left / (len(ops) - done) - statistics.fmean(overheads[-2:])
            budget_s = round(min(self.arguments.budget, max(_LEAST_BUDGET_S, affordable)), 1)
            await self.row(f"tune {op}", self.tune(op, budget_s))
            overheads.append(time.monotonic() - began - budget_s)

    async def product(self, page: Page, op: Operation, bundles: dict[str, Any]) -> Any:
        won, problem = self.figures[f"tune {op}"], Problem.of(op)
        module = export_kernel(kernels()[won["kernel"]], won["params"], op, "js")
        return await self.call(
            page,
            "product",
            problem=problem.model_dump(),
            layer=_layer(op),
            baked=self.serve(f"baked-{op.weights}-{op.m}", module),
            bundles=bundles,
            copies=2 if self.arguments.tiny else problem.copies,
        )

    async def measure(self) -> None:
        tiny = self.arguments.tiny
        n, k = (48, 64) if tiny else (5120, 3072)
        layers = [Operation(m=1, n=n, k=k), Operation(m=1, n=n, k=k, weights="q4")]
        plain = self.bundle("plain", layers)
        # First, while no cache of the browser's or the driver's holds these shaders.
        for op in layers:
            await self.row(f"first use {op.weights}", self.alone("firstUse", url=plain, layer=_layer(op)))
        await self.decoding(_TINY_MODEL if tiny else LLAMA_3_8B)
        await self.tune_all([op.but(m=m) for m in (ROWS[1:2] if tiny else ROWS) for op in layers])
        if not self.tunes:
            return
        optimised = self.bundle("optimised", list(self.tunes), list(self.tunes.values()))
        async with self.driver.fresh_page(self.flags) as page:
            await self.open(page)
            for op in sorted(self.tunes, key=lambda op: (op.weights, op.m)):
                bundles: dict[str, Any] = {"optimised": {"url": optimised}, "untuned": {"url": plain}}
                if first := self.figures.get(f"first use {op.weights}"):
                    bundles["tuned"] = {"url": plain, "stored": first["stored"]}
                await self.row(f"product {op}", self.product(page, op, bundles))


async def run_trial(arguments: argparse.Namespace) -> None:
    deadline = time.monotonic() + arguments.seconds
    async with driving() as usual:
        for added in ((), _TURN_ON_WEBGPU):
            flags = choose_flags(added, visitor=True)
            async with usual.fresh_page(flags) as first:
                driver = OneBrowser(**vars(usual), shared=first.context.browser)
                trial = Trial(arguments, flags, driver, deadline, {"added_flags": list(added)})
                adapter = await trial.alone("adapterInfo")
                if adapter and (arguments.tiny or not adapter["software"]):
                    return await trial.measure()
    raise SystemExit("the browser has no WebGPU on hardware; --tiny tries the script on software")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run file to write, after each row")
    parser.add_argument("--show", action="store_true", help="read the run file, and measure nothing")
    parser.add_argument("--budget", type=float, default=6, help="seconds of each fresh tune")
    parser.add_argument("--seconds", type=float, default=205, help="tunes are cut short to end within this")
    parser.add_argument(
        "--patience", type=float, default=_LONGEST_ROW_S, help="seconds before a row is given up"
    )
    parser.add_argument("--tiny", action="store_true", help="small layers, which a software renderer can run")
    arguments = parser.parse_args()
    if not arguments.show:
        asyncio.run(run_trial(arguments))
    print(table(load_run(arguments.run).model_dump()["bundle_trial"]))


if __name__ == "__main__":
    main()
