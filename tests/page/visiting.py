"""What the page's tests share."""

import json

import httpx
from playwright.sync_api import expect

from tests.support import ROOT, require

AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"
TINY = "shape=16&kernel=naive&precision=f32"
"""A query for the shortest real run."""

expect.set_options(timeout=30_000)

_LOOKS = [("light", 1280), ("dark", 320)]
_SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .map(({ id, nodes }) => `${id}: ${nodes[0].html}`)"""


def audit(page):
    """Nothing serious for axe and nothing wider than the screen: light on a desktop, dark on a phone."""
    require(AXE.exists(), "axe-core")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    for scheme, width in reversed(_LOOKS):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(_SERIOUS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def state(page):
    return page.get_attribute("body", "data-state")


def ended(page):
    page.wait_for_selector("body[data-state=done], body[data-state=failed]", state="attached")
    return state(page)


def finished(page):
    """Waits for the run to end well, and returns its file."""
    assert ended(page) == "done", page.evaluate("window.webgemmError")
    return json.loads(page.evaluate("JSON.stringify(window.webgemmRun)"))


def measure(page, url):
    page.goto(url)
    press(page, "Start")
    return finished(page)


def published(run):
    return [(r["api"], r["m"]) for r in run["results"] if r["final"] and r["status"] == "ok"]


def stored(server, run):
    """The server's copy of a run, if it has one."""
    reply = httpx.get(f"{server}/api/runs/{run['id']}")
    assert reply.status_code in (200, 404)
    return reply.json() if reply.is_success else None


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path().read_text()
