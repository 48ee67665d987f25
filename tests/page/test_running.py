"""Starting, stopping, pausing and carrying on."""

import pytest
from playwright.sync_api import expect

from tests.page.visiting import TINY, audit, ended, finished, measure, press, state, stored
from webgemm.peers.cache import FOLDER_SETTING
from webgemm.web.measuring.peers import list_peers

THREE_SHAPES = "shape=16&shape=24&shape=32&kernel=naive&precision=f32"
# The second shape's kernel never finishes compiling, until `window.mended` is set.
HANG_AT_24 = """{
  const { createShaderModule, createComputePipelineAsync } = GPUDevice.prototype;
  const culprits = new WeakSet();
  GPUDevice.prototype.createShaderModule = function (descriptor) {
    const module = createShaderModule.call(this, descriptor);
    if (descriptor.code.includes("24 x 24 x 24") && !window.mended) culprits.add(module);
    return module;
  };
  GPUDevice.prototype.createComputePipelineAsync = function (descriptor) {
    if (!culprits.has(descriptor.compute.module)) return createComputePipelineAsync.call(this, descriptor);
    document.documentElement.dataset.hung = "";
    return new Promise(() => {});
  };
}"""
NO_WEBGPU = "delete Navigator.prototype.gpu;"
NO_WEBGL = "HTMLCanvasElement.prototype.getContext = () => null;"
TIME_TO_STOP = """() => new Promise((resolve) => {
  const began = performance.now();
  new MutationObserver(() => resolve(performance.now() - began)).observe(document.body, { attributes: true });
  setTimeout(resolve, 0, null);
  document.getElementById("stop").click();
})"""


def published(run):
    return [(r["api"], r["m"]) for r in run["results"] if r["final"] and r["status"] == "ok"]


def start_and_hang(page, server, share=True):
    page.add_init_script(HANG_AT_24)
    page.goto(f"{server}/?{THREE_SHAPES}")
    page.get_by_label("Share this run").set_checked(share)
    page.get_by_role("button", name="Start").dblclick()
    page.wait_for_selector("html[data-hung]")


def test_the_query_fills_the_form_and_autorun_does_not_share(page, server):
    page.goto(f"{server}/?plan=TUNE&shape=8x9x10&kernel=Naive&precision=F32&budget=2&beta=1&trans_b=1")
    values = [
        page.input_value(f"[name={name}]") for name in ("plan", "shape", "kernel", "precision", "budget")
    ]
    assert (values, state(page)) == (["tune", "8x9x10", "naive", "f32", "2"], "idle")
    audit(page)

    page.goto(f"{page.url}&autorun=1")
    run = finished(page)
    assert run["plan"] == "tune"
    assert {(r["kernel"], r["k"], r["beta"], r["trans_b"]) for r in run["results"]} == {
        ("naive", 10, 1, True)
    }
    expect(page.get_by_label("Share this run")).not_to_be_checked()
    assert stored(server, run) is None


def test_over_plain_http_from_another_machine(page, server):
    elsewhere = "http://bench.test"
    page.route(
        f"{elsewhere}/**",
        lambda route: route.fulfill(response=route.fetch(url=route.request.url.replace(elsewhere, server))),
    )
    page.goto(f"{elsewhere}/?autorun=1&shape=16&kernel=webgl-classic&precision=f32")
    expect(page.locator("#device-notes")).to_contain_text("plain http")
    assert state(page) == "idle"
    press(page, "Start")
    run = finished(page)
    assert published(run) == [("webgl2", 16)]
    expect(page.locator("#sharing")).to_contain_text("Shared")
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()


@pytest.mark.parametrize(
    ("removal", "missing", "left"), [(NO_WEBGPU, "WebGPU", "webgl2"), (NO_WEBGL, "WebGL2", "webgpu")]
)
def test_one_api_is_enough(page, server, removal, missing, left):
    page.add_init_script(removal)
    run = measure(page, f"{server}/?{TINY}&kernel=webgl-classic")
    assert published(run) == [(left, 16)]
    expect(page.locator("#device-notes")).to_contain_text(f"This browser has no {missing}")


def test_with_neither_api_the_page_says_so(page, server):
    page.add_init_script(NO_WEBGPU + NO_WEBGL)
    page.goto(f"{server}/?autorun=1")
    assert ended(page) == "failed"
    expect(page.locator("#failure")).to_contain_text("neither WebGPU nor WebGL2")
    expect(page.get_by_role("button", name="Start")).to_be_disabled()
    audit(page)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("shape=<b>big</b>", "Shape '<b>big</b>' is not MxNxK"),
        ("kernel=tiles", "did you mean tiled?"),
        ("budget=-1", "greater than 0"),
    ],
)
def test_bad_options_fail_with_their_cause(page, server, query, cause):
    page.goto(f"{server}/?autorun=1&{query}")
    assert ended(page) == "failed"
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.get_by_role("button", name="Start")).to_be_focused()


def test_stop_works_at_once_and_keeps_what_was_measured(page, server):
    start_and_hang(page, server)
    assert page.evaluate("document.getAnimations().length") == 0
    audit(page)
    assert page.evaluate(TIME_TO_STOP) is not None, "it must stop before the event loop's next turn"
    assert (state(page), page.evaluate("window.webgemmRun")) == ("idle", None)
    expect(page.locator("#verdict")).to_contain_text("Stopped early")
    expect(page.locator("#results")).to_contain_text("16×16×16")
    assert page.evaluate("localStorage.length") == 0
    audit(page)

    page.evaluate("window.mended = true")
    press(page, "Carry on")
    run = finished(page)
    assert [m for _, m in published(run)] == [16, 24, 32]
    assert {r["status"] for r in run["results"]} == {"ok"}


def test_a_stopped_run_stays_stopped_after_a_reload(page, server):
    start_and_hang(page, server)
    press(page, "Stop")
    page.reload()
    expect(page.get_by_role("button", name="Start")).to_be_enabled()
    assert state(page) == "idle"


def test_a_reload_carries_on_past_the_culprit(page, server):
    start_and_hang(page, server, share=False)
    before = page.evaluate("Object.values(sessionStorage).join()")
    page.reload()
    run = finished(page)
    assert [m for _, m in published(run)] == [16, 32]
    assert [(r["m"], r["status"]) for r in run["results"] if r["status"] != "ok"] == [(24, "device-lost")]
    assert run["id"] in before
    first = next(r for r in run["results"] if r["final"])
    assert ",".join(map(str, first["samples_ms"])) in before, "finished trials are kept, not timed again"
    expect(page.locator("#run-notes")).to_contain_text("Carrying on")
    assert stored(server, run) is None


def test_a_run_that_loses_its_planner_can_carry_on(page, server):
    def refuse_after_a_result(route):
        return route.fulfill(status=404) if route.request.post_data_json["history"] else route.fallback()

    page.route("**/api/plan", refuse_after_a_result)
    page.goto(f"{server}/?{TINY}&autorun=1")
    assert ended(page) == "failed"
    expect(page.locator("#results")).to_contain_text("screening")
    page.unroute("**/api/plan")
    press(page, "Carry on")
    assert published(finished(page)) == [("webgpu", 16)]
    expect(page.locator("#failure")).to_be_hidden()


def test_the_tick_for_rivals_follows_the_server_and_reaches_the_plan(page, server, monkeypatch, tmp_path):
    monkeypatch.setenv(FOLDER_SETTING, str(tmp_path))
    page.goto(f"{server}/?{TINY}")
    expect(page.get_by_label("Time rival libraries too")).to_be_disabled()

    # They are offered, and gone by the time the run wants them.
    offered = [peer.model_copy(update={"installed": True}) for peer in list_peers()]
    monkeypatch.setattr("webgemm.web.measuring.routes.list_peers", lambda: offered)
    page.reload()
    page.get_by_label("Time rival libraries too").check()
    press(page, "Start")
    assert finished(page)["settings"]["peers"] is True
    expect(page.locator("#rivals")).to_contain_text("webgemm peers install")


def test_a_hidden_tab_pauses(page, server):
    set_hidden = """(hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.goto(f"{server}/?{TINY}")
    page.evaluate(set_hidden, True)
    press(page, "Start")
    expect(page.locator("#progress")).to_contain_text("Paused")
    assert page.title().startswith("Paused")
    page.evaluate(set_hidden, False)
    assert published(finished(page)) == [("webgpu", 16)]
    assert "Paused" not in page.title()


def test_a_plan_with_no_figure_ends_well(page, server):
    run = measure(page, f"{server}/?plan=check&{TINY}&kernel=webgl-classic")
    assert [r["status"] for r in run["results"]] == ["ok", "ok"]
    expect(page.locator("#verdict")).to_contain_text("2 of 2 kernels right")
    expect(page.locator("#shader")).to_be_hidden()
    audit(page)
