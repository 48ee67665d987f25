"""Measures a table of docs/performance.md: our tuned kernel, PyTorch and the rivals, side by side.

It needs an NVIDIA GPU, PyTorch and `webgemm peers install`. With --show it prints a run file's table again.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from webgemm.api import load_run, save_run, sweep
from webgemm.headless.native import native_result
from webgemm.model import NATIVE, RIVALS, Api, Operation, Precision, Result, Run, Shape
from webgemm.reports.run.merging import merge_runs
from webgemm.reports.wording import figure

_TITLES = {"tfjs-webgpu": "TF.js", "tfjs-webgl": "TF.js WebGL"}
_IN_BURSTS = "gflops_in_bursts"
_WEBGPU_RIVALS = ("tfjs-webgpu", "onnxruntime", "jax-js")


@dataclass(frozen=True)
class Row:
    op: Operation
    kernels: tuple[str, ...]
    """Ours, and the rivals."""
    api: Api = "webgpu"
    budget_s: float = 6
    native: bool = True
    visitor: bool = False
    """With only the flags that turn WebGPU on. Such rows have a run file of their own."""

    def holds(self, result: Result) -> bool:
        if result.kernel == NATIVE:
            return self.native and result.operation == self.op
        # By part, not precision: a rival that sums in f16 still counts.
        return result.part == f"{self.op.key} {self.api}"

    def file(self, given: Path) -> Path:
        return given.with_stem(f"{given.stem}-no-flags") if self.visitor else given


def _row(shape: str, precision: Precision, *kernels: str, **variant: Any) -> Row:
    return Row(Operation.of(Shape.parse(shape), precision, **variant), kernels)


def _against_all(shape: str, precision: Precision, kernel: str, budget_s: float = 9) -> Row:
    return replace(_row(shape, precision, kernel, *_WEBGPU_RIVALS), budget_s=budget_s)


def _layer(m: int, precision: Precision, *kernels: str, weights: str = "q4") -> Row:
    row = _row(f"{m}x4096x14336", precision, *kernels, *["onnxruntime"] * (weights == "q4"), weights=weights)
    return replace(row, native=weights == "q4" and m <= 4, visitor=precision != "f16")


def _for_visitors(shape: str, precision: Precision, **variant: Any) -> Row:
    return replace(_row(shape, precision, "tiled", **variant), visitor=True)


DENSE = (
    *(_against_all(shape, "f32", "tiled") for shape in ("4096", "2048", "1024", "4095x4097x4093")),
    _against_all("4000x4000x16", "f32", "rank-update"),
    _against_all("4000x16x4000", "f32", "tiled"),
    _against_all("1x4096x4096", "f32", "matvec"),
    *(replace(_for_visitors(shape, "f32"), budget_s=9) for shape in ("64x4096x14336", "48x11008x4096")),
    *(
        replace(_row(shape, "f32split", "split"), budget_s=11)
        for shape in ("4096", "2048", "2048x11008x4096")
    ),
    _against_all("4096", "f16", "matrix-pipelined"),
    *(
        replace(_row(shape, "f16", "matrix-pipelined", "onnxruntime"), budget_s=9)
        for shape in ("512x4096x4096", "2048x11008x4096", "512x3072x768", "1536x6144x2048")
    ),
    _for_visitors("4096", "f16"),
    Row(_row("4096", "f32").op, ("webgl-uniform", "webgl-blocked", "tfjs-webgl"), "webgl2", 20, native=False),
)
LAYERS = (
    *(_layer(m, "f32", "qmatvec") for m in (1, 4)),
    *(_layer(m, "f32", "tiled") for m in (32, 512)),
    _layer(512, "i8", "qtiled"),
    _layer(512, "f16", "matrix-pipelined"),
    *(_layer(1, "f32", "qmatvec", weights=name) for name in ("q4_0", "q8_0", "q4_k", "q6_k")),
    *(_for_visitors(shape, "f32", batch=32) for shape in ("512x512x64", "512x64x512")),
    _for_visitors("512x3072x768", "f32"),
    _for_visitors("512x3072x768", "f32", bias=True, activation="gelu"),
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
    # Only in f16 does cuBLAS meet the power limit, in the long samples that a sweep with rivals takes.
    if row.op.precision == "f16" and row.native and not row.visitor:
        native = next(result for result in run.results if result.kernel == NATIVE)
        setattr(native, _IN_BURSTS, native_result(row.op).gflops)
    return run


@dataclass(frozen=True)
class Line:
    row: Row
    ours: Result
    native: Result | None
    rival: Result | None

    @property
    def product(self) -> str:
        op = self.row.op
        return " ".join(
            [*["WebGL2"] * (self.row.api == "webgl2"), op.precision, str(op.shape), *op.variant_words()]
        )

    @property
    def needs_flags(self) -> str:
        return "no" if self.row.visitor or self.row.op.precision == "f32" else "yes"

    def over(self, other: Result | None) -> str:
        return f"**{(self.ours.gflops or 0) / (other.gflops or 1):.2f}**" if other else ""


def _tflops(result: Result | None) -> str:
    return figure((result.gflops or 0) / 1000) if result else ""


def _microseconds(result: Result | None) -> str:
    return figure(1000 * (result.median_ms or 0)) if result else ""


def _weight_rate(line: Line) -> str:
    return (
        figure(line.row.op.weight_bytes / 1e6 / (line.ours.median_ms or 1)) if line.row.op.quantised else ""
    )


def _of_bursts(line: Line) -> str:
    bursts = getattr(line.native, _IN_BURSTS, None)
    return f"{(line.ours.gflops or 0) / bursts:.2f}" if bursts else ""


def _best_rival(line: Line) -> str:
    return f"{_tflops(line.rival)} {_TITLES.get(line.rival.kernel, line.rival.kernel)}" if line.rival else ""


_COLUMNS: dict[str, Callable[[Line], str]] = {
    "Product": lambda line: line.product,
    "Needs flags": lambda line: line.needs_flags,
    "Kernel": lambda line: f"`{line.ours.kernel}`",
    "TFLOPS": lambda line: _tflops(line.ours),
    "cuBLAS": lambda line: _tflops(line.native),
    "Of cuBLAS": lambda line: line.over(line.native),
    "Of its bursts": _of_bursts,
    "Best rival": _best_rival,
    "Times the best rival": lambda line: line.over(line.rival),
    "µs": lambda line: _microseconds(line.ours),
    "Weights, GB/s": _weight_rate,
    "PyTorch, µs": lambda line: _microseconds(line.native),
    "Of PyTorch": lambda line: line.over(line.native),
    "onnxruntime-web, µs": lambda line: _microseconds(line.rival),
    "Times onnxruntime-web": lambda line: line.over(line.rival),
    "Error": lambda line: f"{line.ours.error:.0e}",
}
_TEXT_COLUMNS = ("Product", "Needs flags", "Kernel")
TABLES: dict[str, tuple[Sequence[Row], Sequence[str]]] = {
    "dense": (
        DENSE,
        (
            *_TEXT_COLUMNS,
            "TFLOPS",
            "Error",
            "cuBLAS",
            "Of cuBLAS",
            "Of its bursts",
            "Best rival",
            "Times the best rival",
        ),
    ),
    "layers": (
        LAYERS,
        (
            *_TEXT_COLUMNS,
            "µs",
            "Weights, GB/s",
            "PyTorch, µs",
            "Of PyTorch",
            "onnxruntime-web, µs",
            "Times onnxruntime-web",
        ),
    ),
}


def _line(run: Run, row: Row) -> Line | None:
    def fastest(names: Sequence[str]) -> Result | None:
        found = (r for r in run.results if r.published and r.kernel in names and row.holds(r))
        return max(found, key=lambda result: result.gflops or 0, default=None)

    ours = run.winner(row.op, row.api)
    return Line(row, ours, fastest([NATIVE]), fastest(RIVALS)) if ours else None


def table(name: str, path: Path) -> str:
    rows, columns = TABLES[name]
    runs = {file: load_run(file) for file in {row.file(path) for row in rows} if file.exists()}
    lines = filter(None, (_line(runs[row.file(path)], row) for row in rows if row.file(path) in runs))
    rule = ["---" if column in _TEXT_COLUMNS else "--:" for column in columns]
    cells = [columns, rule, *([_COLUMNS[column](line) for column in columns] for line in lines)]
    return "\n".join(f"| {' | '.join(each)} |" for each in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run file to write, after each row")
    parser.add_argument("--table", choices=TABLES, default="dense")
    parser.add_argument("--show", action="store_true", help="read the run file, and measure nothing")
    parser.add_argument("--row", type=int, action="append", help="measure only this row again; repeatable")
    arguments = parser.parse_args()
    rows = TABLES[arguments.table][0]
    if not all(1 <= number <= len(rows) for number in arguments.row or ()):
        parser.error(f"--row must be from 1 to {len(rows)}")
    begun: set[Path] = set()
    for row in [] if arguments.show else [rows[number - 1] for number in arguments.row or ()] or rows:
        print(f"Measuring {row.op} on {row.api}", flush=True)
        file = row.file(arguments.run)
        runs = [measure(row)]
        if file in begun or (arguments.row and file.exists()):
            runs.append(load_run(file))
            runs[1].results = [result for result in runs[1].results if not row.holds(result)]
        save_run(merge_runs(runs), file)
        begun.add(file)
    print(table(arguments.table, arguments.run))


if __name__ == "__main__":
    main()
