"""Runs single experiments for real, and loads the probes that an H200 gave."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.kernels.harness import lavapipe_variables
from tests.support import ROOT
from webgemm.model import Environment, Run
from webgemm.plans.stages.probing import task_for


@contextmanager
def on_lavapipe():
    """Gives a device with shader-f16 and subgroup matrices, and a function that measures on it."""
    command = ["node", Path(__file__).with_name("dawn.mjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=lavapipe_variables(), **pipes) as node:

        def measure(experiment):
            print(task_for(experiment, last=True).model_dump_json(), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        try:
            yield Environment.model_validate_json(node.stdout.readline()).webgpu, measure
        finally:
            node.kill()


def in_chromium(page, site, wrap=""):
    """The same on SwiftShader, with the whole environment. `wrap` tampers with the browser first."""
    page.add_init_script(wrap)
    page.route("**/blank", lambda route: route.fulfill(body="", content_type="text/html"))
    page.goto(f"{site}/blank")
    described = page.evaluate("""async () => {
        const { Bench } = await import("/static/engine/bench.js");
        const attention = { lapses: 0, visible: async () => {} };
        window.bench = new Bench({ attention, signal: new AbortController().signal });
        return bench.environment();
    }""")
    script = """async (task) => (await import(task.module)).measure(task, bench)
        .catch((error) => ({ ...task.probe, reason: error.message }))"""
    return Environment(**described), lambda each: page.evaluate(
        script, task_for(each, last=True).model_dump()
    )


def h200(**fields):
    recorded = json.loads((ROOT / "runs" / "reference" / "h200-profile.json").read_text("utf-8"))
    return Run.model_validate(recorded | fields)
