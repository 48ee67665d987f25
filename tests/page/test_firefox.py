"""The page in real Firefox, which Playwright cannot drive, so through WebDriver BiDi.

Debian's has WebGL2 alone. conda-forge's has WebGPU too, on lavapipe.
"""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import closing, contextmanager

import pytest
import websocket

from tests.kernels.harness import LAVAPIPE, lavapipe_variables
from tests.page.visiting import stored
from tests.support import ROOT, require
from webgemm.model import Run

RECENT_FIREFOX = ROOT / ".tools" / "firefox" / "bin" / "firefox"
PATIENCE_S = 120


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        reply = json.loads(self._socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]

    def evaluate(self, expression):
        target = {"context": self.context}
        reply = self.send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def wait_until(self, expression):
        deadline = time.monotonic() + PATIENCE_S
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, expression
            time.sleep(0.2)


@contextmanager
def opened(program, profile, *, webgpu, env=None):
    require(program and shutil.which("xvfb-run"), "Firefox with xvfb-run")
    preferences = {
        "webgl.force-enabled": True,
        "dom.webgpu.enabled": webgpu,
        "gfx.webgpu.ignore-blocklist": True,
        "network.dns.disabled": True,  # so that it reaches nothing but the test's own server
    }
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    log = profile / "log"
    command = ["xvfb-run", "-a", program, "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, env=env)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (address := re.search(r"BiDi listening on (\S+)\n", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        socket = websocket.create_connection(f"{address[1]}/session", PATIENCE_S, suppress_origin=True)
        with closing(socket):
            yield Tab(socket)
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


@pytest.fixture
def firefox(tmp_path):
    with opened(shutil.which("firefox-esr") or shutil.which("firefox"), tmp_path, webgpu=False) as tab:
        yield tab


@pytest.fixture
def webgpu_firefox(tmp_path):
    require(RECENT_FIREFOX.exists(), "conda-forge's Firefox")
    # WebGL would first load the system's copies, which are too old for this lavapipe.
    names = ("libstdc++.so.6", "libxcb-dri3.so.0", "libxcb-present.so.0", "libdrm.so.2")
    env = lavapipe_variables(LD_PRELOAD=":".join(str(LAVAPIPE / "lib" / name) for name in names))
    with opened(RECENT_FIREFOX, tmp_path, webgpu=True, env=env) as tab:
        yield tab


@pytest.mark.slow
def test_quick_finishes_on_both_apis(webgpu_firefox, server):
    tab, url = webgpu_firefox, f"{server}/?shape=64&precision=f32&budget=4&autorun=1"
    tab.send("browsingContext.navigate", context=tab.context, url=url, wait="complete")
    tab.wait_until("['done', 'failed'].includes(document.body.dataset.state)")
    assert tab.evaluate("window.webgemmError") is None

    run = Run.model_validate_json(tab.evaluate("JSON.stringify(window.webgemmRun)"))
    assert run.environment.browser.startswith("Firefox") and run.environment.missing == {}
    assert {"naive", "tiled", "webgl-classic"} <= {r.kernel for r in run.results if r.published}
    assert not [r.reason for r in run.results if r.status in ("wrong", "compile-error")]
    # Left to itself, Firefox would take 100 ms to notice, and step its clock by 1 ms.
    assert run.environment.webgpu.idle_ms < 50 and run.environment.webgpu.clock_step_ms < 0.5
    # On a CPU, either API may win.
    fastest = run.winner(run.operations()[0])
    mark = {"webgpu": "@compute", "webgl2": "#version 300 es"}[fastest.api]
    tab.wait_until(f"document.getElementById('shader').innerText.includes('{mark}')")


def test_firefox_measures_webgl2_and_shares_it(firefox, server):
    url = f"{server}/?shape=48x32x40&budget=1"
    firefox.send("browsingContext.navigate", context=firefox.context, url=url, wait="complete")
    firefox.wait_until("document.getElementById('device-notes').innerText.includes('no WebGPU')")
    firefox.evaluate("document.getElementById('start').click()")
    firefox.wait_until("document.body.dataset.state !== 'running'")
    assert firefox.evaluate("window.webgemmError") is None

    file = json.loads(firefox.evaluate("JSON.stringify(window.webgemmRun)"))
    run = Run.model_validate(file)
    assert run.environment.browser.startswith("Firefox")
    assert {(r.api, r.precision) for r in run.results if r.published} == {
        ("webgl2", "f32"),
        ("webgl2", "f16"),
    }
    assert not [r for r in run.results if r.status == "wrong"]
    firefox.wait_until("document.getElementById('shader').innerText.includes('#version 300 es')")
    firefox.wait_until("document.getElementById('sharing').innerText.includes('Shared')")
    assert stored(server, file)


def test_firefox_carries_a_texture_into_uniform_blocks(firefox, server):
    url = f"{server}/?plan=check&kernel=webgl-uniform&autorun=1"
    firefox.send("browsingContext.navigate", context=firefox.context, url=url, wait="complete")
    firefox.wait_until("['done', 'failed'].includes(document.body.dataset.state)")
    results = json.loads(firefox.evaluate("JSON.stringify(window.webgemmRun.results)"))
    assert [result["status"] for result in results] == ["ok"] * 4
