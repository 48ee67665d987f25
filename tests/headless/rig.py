"""Runs real sweeps as a user does, in a browser whose API a test has tampered with."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support import COMMAND_ENV

_LAUNCHER = """
import sys
from playwright.async_api import Browser
from webgemm.cli import main

script, new_page = sys.argv.pop(1), Browser.new_page

async def tampered(self):
    page = await new_page(self)
    await page.add_init_script(script)
    return page

Browser.new_page = tampered
main()
"""

# Three settings that compile in a moment. Faults are planted in the middle one.
GRID = """
shapes = [8]
seed = 7
[grid.tiled]
tile_m = 8
tile_n = 8
outputs_m = 1
outputs_n = 1
vector = 1
unroll = 1
band = [1, 2, 4]
"""


def on_culprit(action):
    """A script that runs `action` as the middle setting starts to compile, with `this` as the device."""
    return f"""{{
      const create = GPUDevice.prototype.createShaderModule;
      GPUDevice.prototype.createShaderModule = function (options) {{
        if (options.code.includes("band=2")) {{ {action} }}
        return create.call(this, options);
      }};
    }}"""


STALL = on_culprit("this.createComputePipelineAsync = () => new Promise(() => {});")


@contextmanager
def started(folder, *arguments, wrap=""):
    """A sweep to run.json, in a process group of its own as a terminal would give it."""
    (folder / "grid.toml").write_text(GRID)
    command = [sys.executable, "-c", _LAUNCHER, wrap, "sweep", "--out", "run.json", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=COMMAND_ENV, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    stdout, stderr = process.communicate(timeout=300)
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def swept(folder, *arguments, wrap=""):
    with started(folder, *arguments, wrap=wrap) as process:
        return finished(process)


def eventually(found, what):
    deadline = time.monotonic() + 120
    while not (value := found()):
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.05)
    return value


def reach_culprit(folder):
    """Waits until the middle setting has begun, and returns the results that the journal holds by then."""

    def entries():
        path = folder / "run.json.journal"
        saved = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
        return saved if saved and saved[-1].get("result", {}).get("params", {}).get("band") == 2 else None

    return [result for entry in eventually(entries, "the culprit") for result in entry.get("results", [])]


def grid_statuses(run):
    return [(r.params["band"], r.status) for r in run.results if r.stage == "grid"]
