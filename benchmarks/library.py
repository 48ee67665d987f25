"""The library, as an application calls it, against a fresh tune and against other libraries.

library.js is the page's side. The record is written after each row. --tiny suits a software renderer.
"""

import asyncio
import json
import math
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from playwright.async_api import Page

from benchmarks.bundles import TINY_MODEL, Trial, against_tunes, failures_of, median_ms, named, product_of
from benchmarks.shared import OneBrowser, Record, Show, markdown, one_browser, with_shares
from webgemm.bundles.request import make_bundle
from webgemm.headless.driver import Driver
from webgemm.layers import Inventory
from webgemm.layers.typical import LLAMA_3_8B
from webgemm.model import Operation, Shape
from webgemm.model.files import write_whole
from webgemm.peers.cache import INSTALL_COMMAND, Cache
from webgemm.peers.libraries import PEERS_BY_NAME

_HERE = Path(__file__).parent
_PEERS = [PEERS_BY_NAME[name] for name in ("tfjs-webgpu", "onnxruntime", "jax-js")]
_FOLDERS = {peer.name: [f"/peers/{package.folder}" for package in peer.packages] for peer in _PEERS}
_LIBRARY, _WITH_Q4 = "/trial/library/index.js", "/trial/q4/index.js"
_ROLES = {"given": "N and K given", "free": "Sizes with the call"}
_STEPS = {
    "in the library": ("libraryStep", "peerStep"),
    "joined where they share A": ("joinedStep", "joinedPeerStep"),
    "in a bundle of its layers": ("ourStep", "bundlePeerStep"),
}
_HEAD = 64


def _ops(*shapes: str) -> list[Operation]:
    """A T at the end transposes B."""
    return [Operation.of(Shape.parse(each.rstrip("T")), trans_b=each.endswith("T")) for each in shapes]


def _joined(model: Inventory) -> Inventory:
    square, keys, gates, down, output = model.layers
    widths = ((square, square.n + 2 * keys.n), (square, square.n), (gates, 2 * gates.n))
    joined = (layer.model_copy(update={"n": n, "count": down.count}) for layer, n in widths)
    return Inventory(name=model.name, layers=(*joined, down, output))


@dataclass(frozen=True)
class _Sizes:
    first: int
    visits: int
    products: list[Operation]
    heads: int
    tokens: tuple[int, ...]
    in_tfjs: list[Operation]
    encoders: list[dict[str, int]]
    model: Inventory
    joined: Inventory
    """The same, with the products that share A as one."""


_FULL = _Sizes(
    first=1024,
    visits=5,
    products=_ops(
        *("1x5120x3072T", "1x3000x7000", "1x50257x768T", "5x2816x1792", "24x3584x2560T", "6000x8x3000"),
        *(
            "100x1280x5120",
            "197x2304x768T",
            "333x777x1111",
            "1500x1501x1499T",
            "2560x1536x2304",
            "3000x3200x96",
        ),
    ),
    heads=12,
    tokens=(128, 256, 512, 1024, 2048),
    in_tfjs=_ops(
        *("1024", "2048", "4096", "2048x512x512", "2048x2048x512", "2048x512x2048"),
        *("16", "128", "1x4096x4096", "32x10x784", "333x777x1111T"),
    ),
    encoders=[{"layers": 6, "batch": 8, "tokens": 256, "width": width} for width in (512, 768)],
    model=LLAMA_3_8B,
    joined=_joined(LLAMA_3_8B),
)
_TINY = _Sizes(
    first=8,
    visits=1,
    products=_ops("1x48x64T", "9x21x30"),
    heads=2,
    tokens=(8,),
    in_tfjs=_ops("16"),
    encoders=[{"layers": 1, "batch": 2, "tokens": 4, "width": _HEAD}],
    model=TINY_MODEL,
    joined=TINY_MODEL,
)


class _LibraryTrial(Trial):
    script = "library.js"

    def __init__(self, browser: OneBrowser, folder: Path, record: Path) -> None:
        super().__init__(browser, folder)
        self._record = record
        for path in (_HERE / self.script, _HERE.parent / "examples/tfjs/encoder.js"):
            shutil.copy(path, folder)

    async def call(self, page: Page, figure: str, function: str, **request: Any) -> None:
        await super().call(page, figure, function, **request)
        self.save()

    def save(self) -> None:
        write_whole(self._record, json.dumps(self.figures, indent=1) + "\n")

    async def in_one_page(self, function: str, requests: Mapping[str, Mapping[str, Any]]) -> None:
        async with self.browser.fresh_page() as page:
            await self.open(page)
            for figure, request in requests.items():
                await self.call(page, figure, function, url=_LIBRARY, **request)


async def measure(record: Path, folder: Path, budget_s: float, tiny: bool) -> None:
    sizes, folders = _TINY if tiny else _FULL, _FOLDERS["tfjs-webgpu"]
    make_bundle(folder / "library", {})
    # Or the driver would remember shaders from one browser to the next.
    os.environ |= {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    # A visitor's flags give a software renderer no WebGPU.
    async with one_browser(software=tiny, visitor=not tiny) as browser:
        trial = _LibraryTrial(browser, folder, record)
        version = browser.browser and browser.browser.version
        trial.figures |= {"browser": version, "flags": browser.flags, "gzipped": trial.gzipped("library")}
        for visit in range(sizes.visits):
            # In a new browser, whose own cache is empty.
            async with Driver.fresh_page(browser, browser.flags) as page:
                await trial.open(page)
                await trial.call(page, f"first {visit}", "firstMatmul", url=_LIBRARY, size=sizes.first)
        if not (first := trial.figures.get("first 0")) or (first["gpu"]["software"] and not tiny):
            raise SystemExit(
                "\n".join(["The browser has no WebGPU on hardware.", *failures_of(trial.figures)])
            )
        in_tfjs = {f"tfjs {op}": {"folders": folders, **product_of(op)} for op in sizes.in_tfjs}
        await trial.in_one_page("tfjsProduct", in_tfjs)
        encoders = {
            f"encoder {each['width']}": {"folders": folders, "sizes": each} for each in sizes.encoders
        }
        await trial.in_one_page("tfjsEncoder", encoders)
        attention = [
            Operation(m=tokens, n=n, k=k, batch=sizes.heads, trans_b=trans_b)
            for tokens in sizes.tokens
            for n, k, trans_b in ((tokens, _HEAD, True), (_HEAD, tokens, False))
        ]
        await trial.in_one_page(
            "attention", {f"attention {op}": {"peers": _FOLDERS, **product_of(op)} for op in attention}
        )
        make_bundle(folder / "q4", {"weights": "q4"})
        steps = (
            (sizes.model, _WITH_Q4),
            (sizes.joined, _WITH_Q4),
            (sizes.model, trial.model_bundle(sizes.model)),
        )
        for (model, url), figures in zip(steps, _STEPS.values(), strict=True):
            await trial.decoding(model, url, *figures)
        async with browser.fresh_page() as page:
            await trial.open(page)
            for op in sizes.products:
                bundles = {"given": {"url": _LIBRARY}, "free": {"url": _LIBRARY, "free": True}}
                await trial.against_tune(page, op, await browser.tune(op, budget_s), bundles)
        trial.save()


def _attention(rows: Mapping[str, Any]) -> str:
    def best(row: Mapping[str, Any]) -> tuple[float, str]:
        right = ((median_ms(row[peer.name]), peer.title) for peer in _PEERS)
        return min((each for each in right if not math.isnan(each[0])), default=(math.nan, "none agreed"))

    times = [
        {"Attention": name, "Ours, µs": f"{1000 * median_ms(row['ours']):,.1f}", "Best peer": best(row)[1]}
        for name, row in rows.items()
    ]
    return with_shares(
        times, {"Times as fast": [best(row)[0] / median_ms(row["ours"]) for row in rows.values()]}
    )


def _in_tfjs(rows: Mapping[str, Any]) -> str:
    times = [
        {"In TensorFlow.js": name, "Alone, µs": f"{1000 * median_ms(row['without']):,.1f}"}
        for name, row in rows.items()
    ]
    gains = [median_ms(row["without"]) / median_ms(row["with"]) for row in rows.values()]
    return with_shares(times, {"Times as fast after `install`": gains})


def _step(ours: Mapping[str, Any], set_ups: Sequence[Mapping[str, Any]]) -> str:
    agreeing = [ms for each in set_ups if "failure" not in each and not math.isnan(ms := median_ms(each))]
    if not agreeing:
        return "no figure, as no peer's answer confirmed it"
    return (
        f"{median(ours['withRead']):.2f} ms with `read`, {median_ms(ours):.2f} with a plain wait; "
        f"{min(agreeing):.2f} in onnxruntime-web"
    )


def tables(figures: Mapping[str, Any]) -> str:
    cases = {"`index.js`, gzipped": f"{figures['gzipped'] / 1000:.0f} kB"}
    if firsts := list(named(figures, "first ").values()):
        times = [first["ms"] for first in firsts]
        cases[f"The first `matmul` in a new browser, at {firsts[0]['size']} cubed"] = (
            f"{median(times):,.0f} ms ({min(times):,.0f} to {max(times):,.0f})"
        )
    if products := named(figures, "product "):
        longest = max(row["free"]["createMs"] for row in products.values())
        cases["`createMatmul` with no sizes, at its longest"] = f"{longest:,.0f} ms"
    for width, encoder in named(figures, "encoder ").items():
        alone, ours = median_ms(encoder["without"]), median_ms(encoder["with"])
        cases[f"The encoder in TensorFlow.js, {width} wide"] = (
            f"{alone:.2f} ms alone, {alone / ours:.2f} times as fast after `install`"
        )
    for title, (ours_at, peer_at) in _STEPS.items():
        if step := figures.get(ours_at):
            cases[f"A decoding step of {step['products']} products, {title}"] = _step(
                step, figures.get(peer_at, [])
            )
    parts = [
        against_tunes(figures, _ROLES) * bool(products),
        *(
            table(rows)
            for table, word in ((_attention, "attention "), (_in_tfjs, "tfjs "))
            if (rows := named(figures, word))
        ),
        markdown([{"Case": case, "Measured": text} for case, text in cases.items()]),
    ]
    return "\n\n".join([*filter(None, parts), *failures_of(figures)])


def main(record: Record, show: Show = False, budget: float = 6, tiny: bool = False) -> None:
    if not show:
        if not all(peer.installed(Cache.at()) for peer in _PEERS):
            raise SystemExit(f"Run `{INSTALL_COMMAND}`, or set WEBGEMM_PEERS to a copy of its folder.")
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(record, Path(folder), budget, tiny))
    print(tables(json.loads(record.read_text(encoding="utf-8"))))
