"""Measures f32split's error on hard inputs on this machine's GPU, and cuBLAS's speed and error in TF32.

Run it as `python -m scripts.split_accuracy`. It exits with 1 if an error is over the limit.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from tests.kernels.harness import in_chromium
from tests.kernels.test_split import HARD_INPUTS, LIMIT, worst_error
from webgemm.headless.browser import default_flags, find_browser
from webgemm.headless.server import serving
from webgemm.kernels import find_kernel
from webgemm.model import Operation
from webgemm.web.measuring.routes import measuring_app

_TIMED = ((4096, 4096, 4096), (2048, 2048, 2048), (2048, 11008, 4096))
_DEEP = Operation(m=64, n=64, k=16384, precision="f32split")
_PRODUCTS = 20

Multiply = Callable[[Any, Any], Any]


def _row(name: str, multiply: Multiply) -> float:
    errors = [worst_error(multiply, inputs, _DEEP) for inputs in HARD_INPUTS]
    print(f"| {name} | {' | '.join(f'{error:.1e}' for error in errors)} |", flush=True)
    return float(np.max(errors))


def _ours(changes: list[str]) -> float:
    """The first start for the largest product, whose K is not split: that is the hardest case."""
    kernel = find_kernel("split")
    with serving(measuring_app()) as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(playwright), args=default_flags())
        device = in_chromium(browser.new_page(), site)
        starts = kernel.starts(_DEEP.but(m=4096, n=4096), device.environment)
        if not starts:
            sys.exit("this GPU offers no f16 subgroup matrices")
        params = kernel.resolve_typed(changes, {**starts[0], "split_k": 1, "wave": 0})
        program = kernel.render(params, _DEEP)
        return _row(
            "`f32split`",
            lambda a, b: device.multiply(program, _DEEP, {"a": a.tobytes(), "b": b.tobytes(), "c": b""}),
        )


def _cublas() -> None:
    import torch

    def multiply(a: Any, b: Any) -> Any:
        return (torch.from_numpy(a).cuda() @ torch.from_numpy(b).cuda()).cpu().numpy()

    for name, allowed in (("cuBLAS f32", False), ("cuBLAS TF32", True)):
        torch.backends.cuda.matmul.allow_tf32 = allowed
        _row(name, multiply)
    print("\n| cuBLAS TF32 | TFLOPS | Error |\n|---|--:|--:|")
    for m, n, k in _TIMED:
        a, b = (torch.rand(shape, device="cuda") * 2 - 1 for shape in ((m, k), (k, n)))
        exact, c = a.double() @ b.double(), a @ b
        samples_ms = []
        for _ in range(15):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(_PRODUCTS):
                torch.matmul(a, b, out=c)
            end.record()
            end.synchronize()
            samples_ms.append(start.elapsed_time(end) / _PRODUCTS)
        tflops = 2 * m * n * k / np.median(samples_ms) / 1e9
        print(f"| {m}x{n}x{k} | {tflops:.0f} | {float((c - exact).norm() / exact.norm()):.1e} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change the setting")
    parser.add_argument("--native", action="store_true", help="also measure cuBLAS, through PyTorch")
    options = parser.parse_args()
    print(f"| Error at K = {_DEEP.k} | {' | '.join(HARD_INPUTS)} |\n|---|{'--:|' * len(HARD_INPUTS)}")
    worst = _ours(options.set)
    if options.native:
        _cublas()
    return 0 if worst <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
