"""Measures the table in docs/performance.md: our tuned kernel, cuBLAS and every rival, side by side.

It needs an NVIDIA GPU, PyTorch and `webgemm peers install`. With --show it prints a run file's table again.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from webgemm.api import load_run, save_run, sweep
from webgemm.model import NATIVE, RIVALS, Api, Operation, Precision, Result, Run, Shape
from webgemm.reports.run.merging import merge_runs

_RIVALS_ON: dict[Api, list[str]] = {
    "webgpu": ["tfjs-webgpu", "onnxruntime", "jax-js"],
    "webgl2": ["tfjs-webgl"],
}
_TITLES = {
    "tfjs-webgpu": "TF.js",
    "tfjs-webgl": "TF.js WebGL",
    "onnxruntime": "onnxruntime",
    "jax-js": "jax-js",
}


@dataclass(frozen=True)
class Row:
    shape: str
    precision: Precision
    kernels: tuple[str, ...]
    api: Api = "webgpu"
    budget_s: float = 9

    @property
    def operation(self) -> Operation:
        return Operation.of(Shape.parse(self.shape), self.precision)

    def holds(self, result: Result) -> bool:
        if result.kernel == NATIVE:
            return self.api == "webgpu" and result.operation == self.operation
        # By part, not precision: a rival that sums in f16 still counts.
        return result.part == f"{self.operation.key} {self.api}"


ROWS = (
    Row("4096", "f32", ("tiled",)),
    Row("2048", "f32", ("tiled",)),
    Row("1024", "f32", ("tiled",)),
    Row("4095x4097x4093", "f32", ("tiled",)),
    Row("4000x4000x16", "f32", ("rank-update",)),
    Row("4000x16x4000", "f32", ("tiled",)),
    Row("1x4096x4096", "f32", ("matvec",)),
    Row("4096", "f16", ("matrix",), budget_s=12),
    Row("4096", "f32", ("webgl-uniform", "webgl-blocked"), api="webgl2", budget_s=20),
)


def measure(row: Row) -> Run:
    return sweep(
        "tune",
        shapes=[row.shape],
        precisions=[row.precision],
        kernels=[*row.kernels, *_RIVALS_ON[row.api]],
        budget=row.budget_s,
        seed=1,
        native=row.api == "webgpu",
        require_hardware=True,
    )


def _tflops(result: Result) -> str:
    return f"{(result.gflops or 0) / 1000:#.3g}".rstrip(".")


def _ratio(ours: Result, other: Result) -> str:
    return f"**{(ours.gflops or 0) / (other.gflops or 1):.2f}**"


def table_line(run: Run, row: Row, ours: Result) -> str:
    published = [result for result in run.results if result.published and row.holds(result)]
    rivals = [result for result in published if result.kernel in RIVALS]
    rival = max(rivals, key=lambda result: result.gflops or 0, default=None)
    natives = [result for result in published if result.kernel == NATIVE]
    cells = [
        f"{'WebGL2 ' * (row.api == 'webgl2')}{row.precision} {ours.shape}",
        f"`{ours.kernel}`",
        _tflops(ours),
    ]
    cells += [_tflops(natives[0]), _ratio(ours, natives[0])] if natives else [""] * 2
    cells += [f"{_tflops(rival)} {_TITLES[rival.kernel]}", _ratio(ours, rival)] if rival else [""] * 2
    return f"| {' | '.join(cells)} |"


def table(run: Run) -> str:
    lines = [
        "| Product | Kernel | TFLOPS | cuBLAS | Of cuBLAS | Best rival | Times the best rival |",
        "|---|---|--:|--:|---|---|---|",
    ]
    winners = [(row, run.winner(row.operation, row.api)) for row in ROWS]
    return "\n".join(lines + [table_line(run, row, ours) for row, ours in winners if ours])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run file to write, after each row")
    parser.add_argument("--show", action="store_true", help="read the run file, and measure nothing")
    numbers = range(1, len(ROWS) + 1)
    parser.add_argument("--row", type=int, choices=numbers, help="measure only this row of the file again")
    arguments = parser.parse_args()
    rows: tuple[Row, ...] = () if arguments.show else ROWS
    runs = []
    if arguments.row:
        rows, runs = (ROWS[arguments.row - 1],), [load_run(arguments.run)]
        runs[0].results = [r for r in runs[0].results if not rows[0].holds(r)]
    for row in rows:
        print(f"Measuring {row.operation} on {row.api}", flush=True)
        runs.append(measure(row))
        save_run(merge_runs(runs), arguments.run)
    print(table(load_run(arguments.run)))


if __name__ == "__main__":
    main()
