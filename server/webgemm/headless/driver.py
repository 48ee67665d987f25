"""Drives the benchmark page in one fresh browser, and notices when that browser hangs or dies."""

import asyncio
import json
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from playwright.async_api import Browser, Error, Page, Playwright, async_playwright

from webgemm.errors import InputError
from webgemm.headless.browser import find_browser
from webgemm.headless.journal import Entry
from webgemm.headless.server import serving
from webgemm.kernels import Catalogue
from webgemm.plans.settings import RunSettings

T = TypeVar("T")

_CLOSING_S = 5
_UNTIL_OVER = """() => new Promise((resolve) => {
  const look = () => {
    const { state } = document.body.dataset;
    if (state === "done") resolve(null);
    if (state === "failed") resolve(String(window.webgemmError ?? "the page failed"));
  };
  new MutationObserver(look).observe(document.body, { attributeFilter: ["data-state"] });
  look();
})"""


class BrowserLostError(Exception):
    """The browser died, or is of no more use. A fresh one may carry on."""


class BrowserHungError(BrowserLostError):
    """The page saved nothing for too long."""


class PageFailedError(RuntimeError):
    """The page gave up, and said why."""


def run_in_new_loop(work: Coroutine[Any, Any, T]) -> T:
    """On Windows only the Proactor loop can start Playwright's process, and notebooks choose the other."""
    factory = getattr(asyncio, "ProactorEventLoop", None) if sys.platform == "win32" else None
    with asyncio.Runner(loop_factory=factory) as runner:
        return runner.run(work)


async def _process_id(browser: Browser) -> int | None:
    with suppress(Error):
        session = await browser.new_browser_cdp_session()
        processes = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
        return next((int(process["id"]) for process in processes if process["type"] == "browser"), None)
    return None


@dataclass
class Driver:
    playwright: Playwright
    url: str
    executable: str

    @asynccontextmanager
    async def fresh_page(self, flags: Sequence[str]) -> AsyncIterator[Page]:
        try:
            browser = await self.playwright.chromium.launch(
                executable_path=self.executable, args=list(flags), handle_sigint=False
            )
        except Error as error:
            # Its last words name a missing library, where Playwright says only that it closed.
            said = re.findall(r"\[pid=\d+\]\[err\] (.+)", error.message) or error.message.splitlines()[:1]
            raise InputError(f"{self.executable} did not start: {said[-1]}") from None
        process = await _process_id(browser)
        try:
            yield await browser.new_page()
        except Error as error:
            raise BrowserLostError(f"the browser stopped ({error.message.splitlines()[0]})") from None
        finally:
            closing = asyncio.ensure_future(browser.close())
            await asyncio.wait([closing], timeout=_CLOSING_S)
            if not closing.done() and process:
                with suppress(OSError):
                    os.kill(process, getattr(signal, "SIGKILL", signal.SIGTERM))
            with suppress(Error):
                await closing

    async def play(
        self,
        page: Page,
        settings: RunSettings,
        entries: Sequence[Entry],
        on_entry: Callable[[Entry], None],
        silence_s: float,
    ) -> None:
        """Runs the plan on from `entries`. The page waits for `on_entry`, which may raise to stop it."""
        loop = asyncio.get_running_loop()
        stopped: asyncio.Future[None] = loop.create_future()
        heard = loop.time()

        def append(text: str) -> None:
            nonlocal heard
            heard = loop.time()
            try:
                if not stopped.done():
                    on_entry(json.loads(text))
            except Exception as error:
                stopped.set_exception(error)

        async def visit() -> Any:
            host = json.dumps({"settings": settings.model_dump(mode="json"), "entries": entries})
            await page.expose_function("webgemmAppend", append)
            await page.add_init_script(
                f"window.webgemmHost = {{...{host}, append: (entry) => webgemmAppend(JSON.stringify(entry))}}"
            )
            await page.goto(f"{self.url}/?autorun=1", timeout=0)
            return await page.evaluate(_UNTIL_OVER)

        visiting = asyncio.ensure_future(visit())
        try:
            while not (visiting.done() or stopped.done()):
                left = heard + silence_s - loop.time()
                if left <= 0:
                    raise BrowserHungError(f"the browser was silent for {silence_s:g} s")
                await asyncio.wait([visiting, stopped], timeout=left, return_when=asyncio.FIRST_COMPLETED)
            if failure := (stopped if stopped.done() else visiting).result():
                raise PageFailedError(failure)
        finally:
            stopped.cancel()
            visiting.cancel()


def _measuring_app(catalogue: Catalogue | None) -> Any:
    from webgemm.web.measuring.routes import measuring_app

    return measuring_app(catalogue)


@asynccontextmanager
async def driving(browser: str | None = None, catalogue: Catalogue | None = None) -> AsyncIterator[Driver]:
    """`browser` is a path or a command's name; by default one is looked for."""
    # Importing the site takes about as long as starting Playwright, so they overlap.
    app = asyncio.get_running_loop().run_in_executor(None, _measuring_app, catalogue)
    async with async_playwright() as playwright:
        executable = find_browser(playwright, browser)
        with serving(await app) as url:
            yield Driver(playwright, url, executable)
