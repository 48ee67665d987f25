"""Puts the regression gate on trial: how often it cries wolf, and whether it catches a planted slowdown.

    PYTHONPATH=server python scripts/gate_trial.py --require-hardware --out gate.json

Unchanged and slowed runs alternate, each in a fresh browser: A0 S0 A1 S1 ... A10. The unchanged pairs are
(A0, A1), (A1, A2) and so on, and the planted pairs (A0, S0), (A1, S1) and so on.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from playwright.async_api import Page

from webgemm.errors import ExitStatus, InputError
from webgemm.headless.browser import default_flags
from webgemm.headless.driver import Driver, driving
from webgemm.headless.hardware import NoHardwareError
from webgemm.headless.job import Job, make_job
from webgemm.headless.journal import Journal
from webgemm.headless.sweep import Sweep, run_to_end
from webgemm.kernels import find_kernel
from webgemm.model import Run
from webgemm.model.files import write_whole
from webgemm.plans.settings import Entry, RunSettings
from webgemm.reports.compare.gate import compare_runs
from webgemm.reports.devices import device_name

# The GPU really does the extra work, and neither clock is touched. Each pipeline keeps its own debt.
_EXTRA_DISPATCHES = """{
  const pass = GPUComputePassEncoder.prototype;
  const { setPipeline, dispatchWorkgroups } = pass;
  const debts = new WeakMap();
  let pipeline;
  pass.setPipeline = function (next) {
    setPipeline.call(this, (pipeline = next));
  };
  pass.dispatchWorkgroups = function (...groups) {
    let debt = (debts.get(pipeline) ?? 0) + 1 + SHARE;
    for (; debt >= 1 - 1e-9; debt--) dispatchWorkgroups.apply(this, groups);
    debts.set(pipeline, debt);
  };
}"""


def slowdown_script(share: float) -> str:
    """Repeats that share of all dispatches. It needs many of them in a sample, and beta to be 0."""
    return _EXTRA_DISPATCHES.replace("SHARE", repr(share))


@dataclass
class SlowedDriver(Driver):
    share: float

    @asynccontextmanager
    async def fresh_page(self, flags: Sequence[str]) -> AsyncIterator[Page]:
        async with super().fresh_page(flags) as page:
            await page.add_init_script(slowdown_script(self.share))
            yield page


def _job(options: argparse.Namespace) -> Job:
    asked = {"repeat": options.repeat, "require_hardware": options.require_hardware}
    if options.like:
        return make_job({**asked, "kernels": options.kernel}, flags=default_flags(), like=options.like)
    families = map(find_kernel, options.kernel or ["tiled"])
    entries = [Entry(kernel=kernel.name, params=kernel.defaults) for kernel in families]
    settings = RunSettings.model_validate({"plan": "retime", "shapes": [options.shape], "entries": entries})
    return Job(settings=settings, **asked)


async def _measure(job: Job, pairs: int, share: float, deadline: float) -> tuple[list[Run], list[Run]]:
    async with driving() as driver:
        slowed_driver = SlowedDriver(**vars(driver), share=share)
        unchanged, slowed = [await Sweep(Journal(job)).measure(driver)], list[Run]()
        while len(slowed) < pairs and time.monotonic() < deadline:
            slowed.append(await Sweep(Journal(job)).measure(slowed_driver))
            unchanged.append(await Sweep(Journal(job)).measure(driver))
            print(f"pair {len(slowed)} of {pairs}", file=sys.stderr, flush=True)
    return unchanged, slowed


def _judge(base: Run, new: Run) -> dict[str, Any]:
    try:
        comparison = compare_runs(base, new)
    except InputError as error:
        return {"status": ExitStatus.BAD_INPUT, "verdicts": ["declined"], "changes": [], "why": str(error)}
    return {
        "status": comparison.status,
        "verdicts": [finding.verdict for finding in comparison.findings],
        "changes": [round(f.time_change, 4) for f in comparison.findings if f.time_change is not None],
    }


def _line(name: str, hits: int, judged: Sequence[dict[str, Any]]) -> str:
    changes = [change for pair in judged for change in pair["changes"]] or [float("nan")]
    verdicts = Counter(verdict for pair in judged for verdict in pair["verdicts"])
    return (
        f"{name}: {hits} of {len(judged)} pairs; time changed by {min(changes):+.1%} to {max(changes):+.1%}; "
        + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    )


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shape", default="1024", help="1024 suits a large GPU, and 32 a software renderer")
    parser.add_argument("--kernel", action="append", help="a WebGPU kernel, tiled by default; repeatable")
    parser.add_argument("--like", type=Path, help="take the kernels and shapes from this run file instead")
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--repeat", type=int, default=1, help="fresh browsers a run")
    parser.add_argument("--slowdown", type=float, default=10, help="in percent")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="begin no pair after this long")
    parser.add_argument("--require-hardware", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/gate-trial.json"))
    return parser.parse_args()


def main() -> int:
    options, began = _options(), time.monotonic()
    load = getattr(os, "getloadavg", lambda: [float("nan")])
    load_before = load()[0]
    measuring = _measure(_job(options), options.pairs, options.slowdown / 100, began + options.seconds)
    unchanged, slowed = run_to_end(measuring)

    honest = [_judge(base, new) for base, new in pairwise(unchanged)]
    planted = [_judge(base, new) for base, new in zip(unchanged, slowed, strict=False)]
    alarms = sum(pair["status"] != ExitStatus.FINE for pair in honest)
    caught = sum("slower" in pair["verdicts"] for pair in planted)
    first = unchanged[0]
    subjects = ", ".join(f"{r.kernel} at {r.operation} ({r.timer})" for r in first.results if r.published)
    summary = [
        f"{device_name(first.environment, 'webgpu')}, {first.environment.browser}: {subjects}",
        _line("False alarms", alarms, honest),
        _line(f"Planted {options.slowdown:g}% slowdown caught", caught, planted),
        f"{options.repeat * (len(unchanged) + len(slowed))} browsers in {time.monotonic() - began:.0f} s; "
        f"load {load_before:.1f} before and {load()[0]:.1f} after, on {os.cpu_count()} cores",
    ]
    print("\n".join(summary))
    record = {
        "arguments": sys.argv[1:],
        "summary": summary,
        "unchanged": honest,
        "planted": planted,
        "gflops": {
            name: [[r.gflops for r in run.results if r.published] for run in runs]
            for name, runs in (("unchanged", unchanged), ("slowed", slowed))
        },
    }
    write_whole(options.out, json.dumps(record, indent=1) + "\n")
    return 0 if alarms == 0 and caught == options.pairs else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (InputError, NoHardwareError) as error:
        sys.exit(str(error))
