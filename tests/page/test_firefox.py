"""The page in Debian's Firefox, which Playwright cannot drive, so through WebDriver BiDi."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest
import websocket

from tests.page.visiting import stored
from tests.support import require
from webgemm.model import Run

PREFERENCES = 'user_pref("webgl.force-enabled", true);\nuser_pref("dom.webgpu.enabled", false);\n'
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


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program and shutil.which("xvfb-run"), "Firefox with xvfb-run")
    (tmp_path / "user.js").write_text(PREFERENCES)
    log = tmp_path / "log"
    command = ["xvfb-run", "-a", program, "--no-remote", "--profile", tmp_path, "--remote-debugging-port=0"]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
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
