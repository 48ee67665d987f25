"""Our tuned kernels, PyTorch and the peers, side by side: --table dense, or layers.

It needs an NVIDIA GPU, PyTorch and `webgemm peers install`. With --row N it measures only that row again.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.shared import Record, Show, markdown
from webgemm.api import load_run, save_run, sweep
from webgemm.errors import choose
from webgemm.headless.native import native_result
from webgemm.model import NATIVE, PEERS, Api, Operation, Precision, Result, Run, Shape
from webgemm.reports.run.merging import merge_runs
from webgemm.reports.wording import figure

_TITLES = {"tfjs-webgpu": "TF.js", "tfjs-webgl": "TF.js WebGL"}
_IN_BURSTS = "gflops_in_bursts"
_ALL_PEERS = ("tfjs-webgpu", "onnxruntime", "jax-js")


@dataclass(frozen=True)
class Row:
    op: Operation
    kernels: Sequence[str]
    """Ours, and the peers."""
    budget_s: float = 6
    api: Api = "webgpu"
    native: bool = True
    visitor: bool = False
    """With only the flags that turn WebGPU on. Such rows have a run file of their own."""

    def holds(self, result: Result) -> bool:
        if result.kernel == NATIVE:
            return self.native and result.operation == self.op
        # By part, not precision: a peer that sums in f16 still counts.
        return result.part == f"{self.op.key} {self.api}"

    def file(self, given: Path) -> Path:
        return given.with_stem(f"{given.stem}-no-flags") if self.visitor else given


def _op(shape: str, precision: Precision = "f32", **variant: Any) -> Operation:
    return Operation.of(Shape.parse(shape), precision, **variant)


def _layer(m: int, precision: Precision, kernel: str) -> Row:
    op = _op(f"{m}x4096x14336", precision, weights="q4")
    return Row(op, [kernel, "onnxruntime"], native=m <= 4, visitor=precision != "f16")


_OF_MODELS = ("512x4096x4096", "2048x11008x4096", "512x3072x768", "1536x6144x2048")
DENSE = (
    *(Row(_op(shape), ["tiled", *_ALL_PEERS], 9) for shape in ("4096", "2048", "1024", "4095x4097x4093")),
    Row(_op("4000x4000x16"), ["rank-update", *_ALL_PEERS], 9),
    Row(_op("4000x16x4000"), ["tiled", *_ALL_PEERS], 9),
    Row(_op("1x4096x4096"), ["matvec", *_ALL_PEERS], 9),
    *(Row(_op(shape), ["tiled"], 9, visitor=True) for shape in ("64x4096x14336", "48x11008x4096")),
    *(Row(_op(shape, "f32split"), ["split"], 11) for shape in ("4096", "2048", "2048x11008x4096")),
    Row(_op("4096", "f16"), ["matrix-pipelined", *_ALL_PEERS], 9),
    *(Row(_op(shape, "f16"), ["matrix-pipelined", "onnxruntime"], 9) for shape in _OF_MODELS),
    Row(_op("4096", "f16"), ["tiled"], visitor=True),
    Row(_op("4096"), ["webgl-uniform", "webgl-blocked", "tfjs-webgl"], 20, "webgl2", native=False),
)
LAYERS = (
    *(_layer(m, "f32", "qmatvec") for m in (1, 4, 32)),
    _layer(512, "f32", "tiled"),
    _layer(512, "i8", "qtiled"),
    _layer(512, "f16", "matrix-pipelined"),
    *(Row(_op(shape, batch=32), ["tiled"], visitor=True) for shape in ("512x512x64", "512x64x512")),
    Row(_op("512x3072x768"), ["tiled"], visitor=True),
    Row(_op("512x3072x768", bias=True, activation="gelu"), ["tiled"], visitor=True),
)


def measure(row: Row) -> Run:
    run = sweep(
        "tune",
        shapes=[row.op.shape],
        precisions=[row.op.precision],
        kernels=row.kernels,
        budget=row.budget_s,
        seed=1,
        native=row.native,
        visitor_flags=row.visitor,
        require_hardware=True,
        **row.op.variant,
    )
    # Only in f16 does cuBLAS meet the power limit, in the long samples that a sweep with peers takes.
    if row.op.precision == "f16" and row.native and not row.visitor:
        native = next(result for result in run.results if result.kernel == NATIVE)
        setattr(native, _IN_BURSTS, native_result(row.op).gflops)
    return run


def _tflops(result: Result | None) -> str:
    return figure((result.gflops or 0) / 1000) if result else ""


def _microseconds(result: Result | None) -> str:
    return figure(1000 * (result.median_ms or 0)) if result else ""


def _over(ours: Result, other: Result | None) -> str:
    return f"**{(ours.gflops or 0) / (other.gflops or 1):.2f}**" if other else ""


def _dense_cells(ours: Result, native: Result | None, peer: Result | None) -> dict[str, str]:
    bursts = getattr(native, _IN_BURSTS, None)
    return {
        "TFLOPS": _tflops(ours),
        "Error": f"{ours.error:.0e}",
        "cuBLAS": _tflops(native),
        "Of cuBLAS": _over(ours, native),
        "Of its bursts": f"{(ours.gflops or 0) / bursts:.2f}" if bursts else "",
        "Best peer": f"{_tflops(peer)} {_TITLES.get(peer.kernel, peer.kernel)}" if peer else "",
        "Times the best peer": _over(ours, peer),
    }


def _layer_cells(ours: Result, native: Result | None, peer: Result | None) -> dict[str, str]:
    return {
        "µs": _microseconds(ours),
        "PyTorch, µs": _microseconds(native),
        "Of PyTorch": _over(ours, native),
        "onnxruntime-web, µs": _microseconds(peer),
        "Times onnxruntime-web": _over(ours, peer),
    }


TABLES = {"dense": (DENSE, _dense_cells), "layers": (LAYERS, _layer_cells)}


def _fastest(run: Run, row: Row, kernels: Sequence[str]) -> Result | None:
    found = (r for r in run.results if r.published and r.kernel in kernels and row.holds(r))
    return max(found, key=lambda result: result.gflops or 0, default=None)


def table_of(name: str, record: Path) -> str:
    rows, cells = TABLES[name]
    runs = {file: load_run(file) for file in {row.file(record) for row in rows} if file.exists()}
    lines = []
    for row in rows:
        op, run = row.op, runs.get(row.file(record))
        if run and (ours := run.winner(op, row.api)):
            words = [*["WebGL2"] * (row.api == "webgl2"), op.precision, str(op.shape), *op.variant_words()]
            needs_flags = "no" if row.visitor or op.precision == "f32" else "yes"
            line = {"Product": " ".join(words), "Needs flags": needs_flags, "Kernel": f"`{ours.kernel}`"}
            lines.append(line | cells(ours, _fastest(run, row, [NATIVE]), _fastest(run, row, PEERS)))
    return markdown(lines)


def main(record: Record, show: Show = False, table: str = "dense", row: list[int] | None = None) -> None:
    rows = dict(enumerate(TABLES[choose("table", table, TABLES)][0], start=1))
    if not rows.keys() >= set(row or ()):
        sys.exit(f"--row must be from 1 to {len(rows)}")
    begun: set[Path] = set()
    for each in [] if show else [rows[number] for number in row or rows]:
        print(f"Measuring {each.op} on {each.api}", flush=True)
        runs, file = [measure(each)], each.file(record)
        if file in begun or (row and file.exists()):
            runs.append(load_run(file))
            runs[1].results = [result for result in runs[1].results if not each.holds(result)]
        save_run(merge_runs(runs), file)
        begun.add(file)
    print(table_of(table, record))
