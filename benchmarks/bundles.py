"""Bundles, as an application calls them, against a fresh tune and against ONNX Runtime.

bundles.js is the page's side. With --tiny the layers are small enough for a software renderer.
"""

import asyncio
import gzip
import math
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from playwright.async_api import Page, Route
from pydantic.alias_generators import to_camel

import webgemm
from benchmarks.shared import OneBrowser, Record, Show, markdown, one_browser, save_record, with_shares
from webgemm.layers import Inventory, Layer
from webgemm.layers.typical import LLAMA_3_8B
from webgemm.model import Operation, Problem, Run
from webgemm.peers.packages import ONNXRUNTIME

ROWS = (1, 3, 17, 100, 777, 2000)
TINY_MODEL = Inventory(name="one small layer", layers=(Layer(n=64, k=128, weights="q4", count=3),))
_LONGEST_CALL_S = 120
_MOST_DISAGREEMENT = 1e-4
_ROLES = {"optimised": "Optimised for this M", "untuned": "No run, no `tune`", "tuned": "After `tune`"}


def product_of(op: Operation) -> dict[str, Any]:
    return {"layer": {to_camel(name): value for name, value in op}, "problem": Problem.of(op).model_dump()}


class Trial:
    """The page finds the files of `folder` under /trial/."""

    script = "bundles.js"

    def __init__(self, browser: OneBrowser, folder: Path) -> None:
        self.browser, self.folder = browser, folder
        self.figures: dict[str, Any] = {}
        shutil.copy(Path(__file__).with_suffix(".js"), folder)
        (folder / "blank.html").touch()

    def bundle(self, name: str, ops: Sequence[Operation], runs: Sequence[Run] = ()) -> str:
        webgemm.bundle(self.folder / name, operations=ops, runs=runs)
        return f"/trial/{name}/index.js"

    async def open(self, page: Page) -> None:
        async def reply(route: Route) -> None:
            await route.fulfill(path=self.folder / route.request.url.partition("/trial/")[2])

        await page.route("**/trial/**", reply)
        await page.goto(f"{self.browser.url}/trial/blank.html")

    async def call(self, page: Page, figure: str, function: str, **request: Any) -> None:
        """A failure costs only this figure."""
        print(f"Measuring {figure}", flush=True)
        script = f"async ([name, request]) => (await import('/trial/{self.script}'))[name](request)"
        try:
            async with asyncio.timeout(_LONGEST_CALL_S):
                self.figures[figure] = await page.evaluate(script, [function, request])
        except Exception as error:
            self.figures.setdefault("failures", {})[figure] = repr(error)[:500]

    async def first_use(self, url: str, op: Operation) -> None:
        async with self.browser.fresh_page() as page:
            await self.open(page)
            await self.call(page, f"first use {op.weights}", "firstUse", url=url, **product_of(op))

    def gzipped(self, name: str) -> int:
        return len(gzip.compress((self.folder / name / "index.js").read_bytes()))

    def model_bundle(self, model: Inventory) -> str:
        url = self.bundle("model", [layer.operation(1) for layer in model.layers])
        self.figures["model"] = {"name": model.name, "gzipped": self.gzipped("model")}
        return url

    async def decoding(self, model: Inventory, url: str, ours: str, peer: str) -> None:
        """Gives two figures. The peer's says whether its answers agree with ours."""
        layers = [{**product_of(layer.operation(1)), "count": layer.count} for layer in model.layers]
        async with self.browser.fresh_page() as page:
            await self.open(page)
            await self.call(page, ours, "ourStep", url=url, layers=layers)
            await self.call(page, peer, "peerStep", url=f"/peers/{ONNXRUNTIME.folder}", layers=layers)

    async def against_tune(self, page: Page, op: Operation, tune: Run, bundles: Mapping[str, Any]) -> None:
        if not (won := tune.winner(op, "webgpu")):
            self.figures.setdefault("failures", {})[f"tune {op}"] = "it published nothing"
            return
        module = webgemm.render_kernel(won.kernel, op.shape, params=won.params, format="js", **op.variant)
        baked = f"baked-{op.weights}-{op.shape}.js"
        (self.folder / baked).write_text(module, encoding="utf-8")
        winner = {"url": f"/trial/{baked}", "kernel": won.kernel, "params": won.params}
        await self.call(page, f"product {op}", "product", winner=winner, bundles=bundles, **product_of(op))

    async def products(self, plain: str, tunes: Mapping[Operation, Run]) -> None:
        optimised = self.bundle("optimised", list(tunes), list(tunes.values()))
        async with self.browser.fresh_page() as page:
            await self.open(page)
            for op, tune in tunes.items():
                bundles: dict[str, Any] = {"optimised": {"url": optimised}, "untuned": {"url": plain}}
                if first := self.figures.get(f"first use {op.weights}"):
                    bundles["tuned"] = {"url": plain, "stored": first["stored"]}
                await self.against_tune(page, op, tune, bundles)


async def measure(record: Path, folder: Path, budget_s: float, tiny: bool) -> None:
    n, k, rows = (48, 64, [3]) if tiny else (5120, 3072, ROWS)
    layers = [Operation(m=1, n=n, k=k), Operation(m=1, n=n, k=k, weights="q4")]
    # A visitor's flags give a software renderer no WebGPU.
    async with one_browser(software=tiny, visitor=not tiny) as browser:
        trial = Trial(browser, folder)
        plain = trial.bundle("plain", layers)
        # First, while no cache of the browser's or the driver's holds these shaders.
        for layer in layers:
            await trial.first_use(plain, layer)
        ops = [layer.but(m=m) for layer in layers for m in rows]
        tunes = {op: await browser.tune(op, budget_s) for op in ops}
        try:
            await trial.products(plain, tunes)
            model = TINY_MODEL if tiny else LLAMA_3_8B
            await trial.decoding(model, trial.model_bundle(model), "ourStep", "peerStep")
        finally:
            save_record(record, list(tunes.values()), bundle_trial=trial.figures)


def median_ms(timing: Mapping[str, Any] | None) -> float:
    """A time counts only if both sides gave the same answer."""
    if not timing or (apart := timing.get("disagreement", 0)) is None:
        return math.nan
    return float(median(timing["samples"])) if apart < _MOST_DISAGREEMENT else math.nan


def named(figures: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): row for name, row in figures.items() if name.startswith(prefix)}


def against_tunes(figures: Mapping[str, Any], roles: Mapping[str, str]) -> str:
    products = named(figures, "product ")
    times = [
        {"Product": name, "Fresh `tune`, baked in, µs": f"{1000 * median_ms(row['baked']):,.1f}"}
        for name, row in products.items()
    ]
    shares = {
        title: [median_ms(row["baked"]) / median_ms(row.get(role)) for row in products.values()]
        for role, title in roles.items()
    }
    return with_shares(times, shares)


def failures_of(figures: Mapping[str, Any]) -> list[str]:
    return [f"Failed: {name}: {why}" for name, why in figures.get("failures", {}).items()]


def tables(figures: Mapping[str, Any]) -> str:
    cases = {}
    for layer, first in named(figures, "first use ").items():
        cases[f"`createMatmul`, cold, {layer}"] = f"{first['coldMs']:,.0f} ms"
        tuning = "{checked} kernels checked in {elapsedMs:,.0f} ms".format(**first["tuning"])
        cases[f"`tune({{ budgetMs: 2000 }})`, {layer}"] = tuning
    if model := figures.get("model"):
        cases[f"`index.js` for {model['name']}, gzipped"] = f"{model['gzipped'] / 1000:.0f} kB"
    if ours := figures.get("ourStep"):
        cases[f"A decoding step: {ours['products']} products"] = f"{median_ms(ours):.2f} ms"
        cases["The same in one submit"] = f"{median(ours['inOneSubmit']):.2f} ms"
        for peer in figures.get("peerStep", []):
            took = (
                peer.get("failure")
                or f"{median_ms(peer):.2f} ms, {median_ms(peer) / median_ms(ours):.2f} times as long"
            )
            how = "with" if peer["capture"] else "without"
            cases[f"The same in onnxruntime-web, {how} graph capture"] = took
    others = markdown([{"Case": case, "Measured": text} for case, text in cases.items()])
    return "\n\n".join([against_tunes(figures, _ROLES), others, *failures_of(figures)])


def main(record: Record, show: Show = False, budget: float = 6, tiny: bool = False) -> None:
    if not show:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(record, Path(folder), budget, tiny))
    print(tables(webgemm.load_run(record).model_dump()["bundle_trial"]))
