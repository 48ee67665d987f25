"""A person's path from opening the page to the stored run, and every way off it."""

import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.page.visiting import TINY, audit, downloaded, finished, measure, press, stored
from webgemm.model import Run


def posts_of(page):
    posts = []
    page.on("request", lambda r: r.url.endswith("/api/runs") and r.method == "POST" and posts.append(r))
    return posts


def test_from_opening_the_page_to_the_stored_run(page, server):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(server)
    expect(page.locator("#gpu-name")).not_to_have_text("Looking…")
    gpu = page.inner_text("#gpu-name")
    expect(page.get_by_label("Share this run")).to_be_checked()
    expect(page.get_by_label("Share this run")).to_have_accessible_description(re.compile("GPU.*CC0", re.S))
    audit(page)

    page.get_by_text("Options").click()
    page.get_by_role("textbox", name="Shape").fill("48×32×40")
    page.get_by_label("Budget").fill("2,5")
    page.keyboard.press("Enter")
    expect(page.locator("#progress")).to_be_focused()
    expect(page.locator("#verdict")).to_contain_text("Fastest so far")
    expect(page.locator("#results")).to_contain_text("naive")
    file = finished(page)
    expect(page.locator("#verdict")).to_be_focused()
    audit(page)

    run = Run.model_validate(file)
    assert file["settings"]["budget"] == 2.5
    covered = {(r.api, r.precision) for r in run.results if r.published}
    assert covered == {("webgpu", "f32"), ("webgl2", "f32"), ("webgl2", "f16")}
    winner = run.winner(next(op for op in run.operations() if op.precision == "f32"))
    naive = next(r for r in run.results if r.published and r.kernel == "naive")
    shown = float(page.inner_text(".figure").replace(",", ""))
    assert shown == pytest.approx(winner.gflops, rel=0.05)
    low, high = map(
        float, re.search(r"interval (\S+) to (\S+),", page.inner_text("#verdict-detail")).groups()
    )
    assert low <= winner.gflops_low <= winner.gflops_high <= high
    if winner is not naive:
        gain = re.search(r"Gain over naive\s+([\d.]+)×", page.inner_text("#facts"))[1]
        assert float(gain) == pytest.approx(winner.gflops / naive.gflops, rel=0.05)
    assert ("Software renderer" in page.inner_text("#launch")) == run.environment.webgpu.software

    shader = page.locator("#shader pre").text_content()
    assert winner.kernel in shader and re.search("48 ?x ?32 ?x ?40", shader)
    assert all(f"{name}={value}" in shader for name, value in winner.params.items())
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == shader
    assert downloaded(page, re.compile("Download (WGSL|GLSL)")) == shader
    assert json.loads(downloaded(page, "Download the run file")) == file

    page.get_by_role("link", name="See how it compares").click()
    expect(page).to_have_url(f"{server}/runs/{run.id}")
    expect(page.get_by_role("heading", level=1)).to_contain_text(gpu)
    kept = Run.model_validate(stored(server, file))
    assert [r.samples_ms for r in kept.results] == [r.samples_ms for r in run.results]
    assert kept.environment.webgl.renderer and kept.environment.webgpu.vendor == run.environment.webgpu.vendor

    page.go_back()
    press(page, "Delete it")
    expect(page.locator("#sharing")).to_contain_text("Deleted")
    assert stored(server, file) is None
    assert page.evaluate("Object.keys(localStorage)") == []


def test_unticked_nothing_is_posted_until_asked(page, server):
    posts = posts_of(page)
    page.goto(f"{server}/?{TINY}")
    page.get_by_label("Share this run").uncheck()
    press(page, "Start")
    run = finished(page)
    assert (posts, stored(server, run)) == ([], None)
    assert page.evaluate("Object.keys(localStorage)") == ["webgemm.choice.share"]

    press(page, "Share it publicly (CC0)")
    expect(page.get_by_role("link", name="See how it compares")).to_be_visible()
    assert stored(server, run)
    token = page.evaluate("id => localStorage['webgemm.token.' + id]", run["id"])
    assert [post.headers["authorization"] for post in posts] == [f"Bearer {token}"]


def test_the_choice_not_to_share_is_remembered_and_autorun_makes_no_choice(page, server):
    def ticked_on_coming_back():
        later = page.context.new_page()
        later.goto(server)
        expect(later.locator("#start")).to_be_enabled()
        ticked = later.is_checked("#share")
        later.close()
        return ticked

    page.goto(f"{server}/?autorun=1&shape=none")
    expect(page.locator("#share")).not_to_be_checked()
    assert ticked_on_coming_back()
    page.check("#share")
    page.uncheck("#share")
    assert not ticked_on_coming_back()
    page.check("#share")
    assert ticked_on_coming_back()


def test_a_deleted_run_stays_deleted_and_is_not_called_shared(page, server):
    run = measure(page, f"{server}/?{TINY}")
    posts, sharing = posts_of(page), page.locator("#sharing")
    box = page.get_by_role("button", name="Delete it").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(sharing).to_have_text("Deleted from the server.")
    page.reload()
    expect(sharing).to_contain_text("Not shared.")
    assert (posts, stored(server, run)) == ([], None)

    # On its own page, in another tab.
    press(page, "Share it publicly (CC0)")
    expect(sharing).to_contain_text("Shared.")
    other = page.context.new_page()
    other.goto(f"{server}/runs/{run['id']}")
    other.locator("#delete-run").evaluate("(form) => form.requestSubmit()")
    expect(sharing).to_have_text("Deleted from the server.")
    other.close()

    # With its token, from another machine.
    page.reload()
    press(page, "Share it publicly (CC0)")
    expect(sharing).to_contain_text("Shared.")
    httpx.delete(
        f"{server}/api/runs/{run['id']}", headers={"authorization": posts[-1].headers["authorization"]}
    )
    page.reload()
    expect(sharing).to_have_text("Deleted from the server.")
    assert stored(server, run) is None


def test_a_run_that_measured_nothing_is_not_shared_and_gives_its_cause(page, server):
    page.add_init_script("""const { createShaderModule } = GPUDevice.prototype;
      GPUDevice.prototype.createShaderModule = function ({ code, ...rest }) {
        return createShaderModule.call(this, { ...rest, code: code.includes("naive") ? "planted" : code });
      };""")
    posts = posts_of(page)
    run = measure(page, f"{server}/?{TINY}")
    [reason] = {result["reason"] for result in run["results"]}
    expect(page.locator("#verdict")).to_contain_text("Nothing could be measured")
    expect(page.locator("#verdict-detail")).to_have_text(f"naive: {reason}")
    expect(page.locator("#sharing")).to_have_text("Nothing was measured, so nothing is published.")
    assert (posts, stored(server, run)) == ([], None)


def test_a_run_waits_out_a_server_that_is_down_and_is_posted_once(page, server):
    page.route("**/api/runs", lambda route: route.abort())
    run = measure(page, f"{server}/?{TINY}")
    expect(page.locator("#sharing")).to_contain_text("post it later")
    audit(page)
    page.goto("about:blank")
    assert stored(server, run) is None

    page.unroute("**/api/runs")
    posts = posts_of(page)
    page.goto(server)
    expect(page.get_by_role("link", name="is now stored")).to_have_attribute("href", f"/runs/{run['id']}")
    assert stored(server, run)
    page.reload(wait_until="networkidle")
    assert len(posts) == 1


def test_a_lost_reply_loses_neither_the_link_nor_the_right_to_delete(page, server):
    page.route("**/api/runs", lambda route: (route.fetch(), route.abort()), times=1)
    run = measure(page, f"{server}/?{TINY}")
    assert stored(server, run)
    press(page, "Delete it")
    expect(page.locator("#sharing")).to_contain_text("Deleted")
    assert stored(server, run) is None


def test_a_waiting_run_can_be_held_back(page, server):
    page.route("**/api/runs", lambda route: route.fulfill(status=503))
    measure(page, f"{server}/?{TINY}")
    press(page, "Do not post it")
    expect(page.locator("#sharing")).to_contain_text("Not shared")
    assert page.evaluate("Object.keys(localStorage)") == []


def test_a_refusal_is_shown_and_not_retried(page, server):
    page.route("**/api/runs", lambda route: route.fulfill(status=413, json={"detail": "over 8 MiB"}))
    measure(page, f"{server}/?{TINY}")
    expect(page.locator("#sharing")).to_contain_text("refused this run: over 8 MiB")
    assert page.evaluate("Object.keys(localStorage)") == []


def test_a_browser_that_refuses_storage_still_shares_and_deletes(page, server):
    page.add_init_script("""for (const area of ["localStorage", "sessionStorage", "indexedDB"])
      Object.defineProperty(window, area, { get() { throw new DOMException("no", "SecurityError"); } })""")
    run = measure(page, f"{server}/?{TINY}")
    expect(page.locator("#sharing")).to_contain_text("Shared")
    expect(page.locator("#history")).to_contain_text("will not keep it")
    assert stored(server, run)
    press(page, "Delete it")
    expect(page.locator("#sharing")).to_contain_text("Deleted")
    assert stored(server, run) is None


def test_a_site_without_a_database_offers_no_sharing(page, site):
    measure(page, f"{site}/?{TINY}")
    assert "share" not in page.inner_text("body").lower().replace("shared memory", "")
    expect(page.get_by_role("navigation")).to_have_count(0)
