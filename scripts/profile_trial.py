"""Holds the GPU profile against what an NVIDIA card is known to do.

Runs plan `profile` several times while reading the SM clock from nvidia-smi, times a PyTorch device copy,
and writes the runs and a summary to a folder. The exit status is 1 if a target is missed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from webgemm.model import Run

HEADLINES = ("fma-peak", "memory-bandwidth", "fma-latency")
_BUSY_PERCENT = 30
_COPY_BYTES = 2**30


@contextmanager
def clock_readings(found: list[float]) -> Iterator[None]:
    """Adds to `found` the SM clocks, in MHz, that nvidia-smi reads while the GPU is busy."""
    query = ["--query-gpu=clocks.sm,utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=250"]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(["nvidia-smi", "--id=0", *query], stdout=log) as reader:
            try:
                yield
            finally:
                reader.terminate()
        log.seek(0)
        rows = [[cell.strip() for cell in line.split(",")] for line in log]
    readings = [row for row in rows if len(row) == 2 and all(cell.isdigit() for cell in row)]
    found += [float(mhz) for mhz, busy in readings if int(busy) >= _BUSY_PERCENT]


def torch_copy() -> tuple[str, float]:
    """The card's name, and the GB/s of a device copy, counting reads and writes."""
    import torch

    source = torch.rand(_COPY_BYTES // 4, device="cuda")
    sink = torch.empty_like(source)
    copies, rates = 40, []
    for _ in range(12):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(copies):
            sink.copy_(source)
        end.record()
        end.synchronize()
        rates.append(2 * _COPY_BYTES * copies / start.elapsed_time(end) / 1e6)
    return torch.cuda.get_device_name(), statistics.median(rates[2:])


def comparisons(
    values: Mapping[str, Sequence[float]], peak_gflops: float, copy_gbs: float, clock_mhz: float
) -> list[dict[str, Any]]:
    """Each target, with what every run gave."""
    rows = [
        ("fma-peak over the rated peak", [v / peak_gflops for v in values["fma-peak"]], 0.9, 1),
        (
            "memory-bandwidth over PyTorch's copy",
            [v / copy_gbs for v in values["memory-bandwidth"]],
            0.85,
            1.15,
        ),
        ("fma-latency in cycles", [v * clock_mhz / 1000 for v in values["fma-latency"]], 3, 5),
        *(
            (f"{name}, highest over lowest", [max(runs) / min(runs)], 1, 1.05)
            for name, runs in values.items()
        ),
    ]
    return [
        {"what": what, "found": found, "target": [low, high], "met": all(low <= v <= high for v in found)}
        for what, found, low, high in rows
    ]


def _headline(run: Run, name: str) -> float:
    probe = next(probe for probe in run.probes if probe.name == name and not probe.params)
    if probe.value is None:
        sys.exit(f"{name} was not measured: {probe.reason}")
    return probe.value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the runs and the summary go")
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 21), metavar="N")
    parser.add_argument("--peak-tflops", type=float, default=67, help="the card's rated f32 peak")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    clocks: list[float] = []
    files = [options.folder / f"profile-{number + 1}.json" for number in range(options.runs)]
    with clock_readings(clocks):
        for file in files:
            sweep = [sys.executable, "-m", "webgemm", "sweep", "--plan", "profile", "--require-hardware"]
            subprocess.run([*sweep, "--out", str(file)], check=True, stdout=subprocess.DEVNULL)
    if not clocks:
        sys.exit("nvidia-smi never saw the GPU busy, so the browser did not run on it")
    runs = [Run.model_validate_json(file.read_bytes()) for file in files]
    values = {name: [_headline(run, name) for run in runs] for name in HEADLINES}
    card, copy_gbs = torch_copy()
    clock_mhz = statistics.median(clocks)
    summary = {
        "card": card,
        "rated_tflops": options.peak_tflops,
        "sm_clock_mhz": {"median": clock_mhz, "lowest": min(clocks), "highest": max(clocks)},
        "torch_copy_gbs": copy_gbs,
        "seconds": [round(sum(p.spent_s or 0 for p in run.probes), 1) for run in runs],
        "values": values,
        "comparisons": (rows := comparisons(values, 1000 * options.peak_tflops, copy_gbs, clock_mhz)),
    }
    (options.folder / "profile-summary.json").write_text(json.dumps(summary, indent=2) + "\n")

    print(f"{card}: {clock_mhz:.0f} MHz busy, PyTorch copy {copy_gbs:.0f} GB/s, {summary['seconds']} s")
    for name, found in values.items():
        print(f"{name}: {', '.join(f'{value:.5g}' for value in found)}")
    for row in rows:
        shown = ", ".join(f"{value:.3f}" for value in row["found"])
        print(f"{'met   ' if row['met'] else 'MISSED'} {row['what']}: {shown} (target {row['target']})")
    return 0 if all(row["met"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
