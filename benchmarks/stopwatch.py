"""Drives stopwatch.js in several browsers, which compile side by side and take turns on the GPU."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from playwright.async_api import Page

from webgemm.headless.browser import choose_flags
from webgemm.headless.driver import driving
from webgemm.kernels import kernels
from webgemm.model import Environment, Operation, Problem

_WARMING = Operation(m=2048, n=2048, k=2048)
_FULL_CLOCK = 1.03
_MOST_WARM_UPS = 200


class Stopwatch:
    """A GPU that rests drops its clock. So one product runs in every gap, and shows the clock."""

    def __init__(self, warmer: Page, pages: list[Page]) -> None:
        self.pages, self._warmer, self._gpu, self._least_ms = pages, warmer, asyncio.Lock(), math.inf

    async def _is_warm(self) -> bool:
        [ms] = await self._warmer.evaluate("watch.sample(compiled, [20])")
        self._least_ms = min(self._least_ms, ms)
        return bool(ms < _FULL_CLOCK * self._least_ms)

    async def keep_warm(self) -> None:
        while True:
            async with self._gpu:
                await self._is_warm()

    async def environment(self) -> Environment:
        return Environment(webgpu=await self._warmer.evaluate("watch.granted"))

    @staticmethod
    async def compile(page: Page, op: Operation, programs: str) -> None:
        script = "async ([text, op]) => { window.compiled = await watch.compile(JSON.parse(text), op); }"
        await page.evaluate(script, [programs, Problem.of(op).model_dump(include={"rotated", "copies"})])

    async def time(
        self, page: Page, op: Operation, programs: str, rounds: int = 3, sample_ms: float = 0.6
    ) -> list[float] | None:
        """Each program's microseconds, unless the GPU would not reach its clock. They come as JSON."""
        await self.compile(page, op, programs)
        async with self._gpu:
            for _ in range(_MOST_WARM_UPS):
                if await self._is_warm():
                    times: list[float] = await page.evaluate(f"watch.time(compiled, {rounds}, {sample_ms})")
                    return times
        return None

    async def answers(self, page: Page, op: Operation) -> list[int]:
        """A hash of C from each program that the page compiled last."""
        async with self._gpu:
            hashes: list[int] = await page.evaluate(f"watch.hashes(compiled, {op.tensors()['c'].bytes})")
            return hashes


@asynccontextmanager
async def stopwatch(browsers: int) -> AsyncIterator[Stopwatch]:
    flags = choose_flags(["--disable-dawn-features=timestamp_quantization"])
    async with driving() as driver, AsyncExitStack() as stack:

        async def opened() -> Page:
            page = await stack.enter_async_context(driver.fresh_page(flags))
            await page.route(
                "**/watch.js", lambda route: route.fulfill(path=Path(__file__).with_suffix(".js"))
            )
            await page.goto(f"{driver.url}/api/kernels")
            await page.evaluate("async () => { window.watch = await import('/watch.js'); }")
            return page

        warmer, *pages = await asyncio.gather(*(opened() for _ in range(browsers + 1)))
        watch, tiled = Stopwatch(warmer, pages), kernels()["tiled"]
        await watch.compile(warmer, _WARMING, f"[{tiled.render(tiled.defaults, _WARMING).model_dump_json()}]")
        warming = asyncio.create_task(watch.keep_warm())
        stack.callback(warming.cancel)
        await asyncio.sleep(1)
        yield watch
