"""Times PyTorch's matmul (cuBLAS on NVIDIA) on the same operations, as the mark to aim at."""

import math
import time
from collections.abc import Callable
from typing import Any

from webgemm.model import BLAS_FIELDS, NATIVE, Operation, Result, Tensor
from webgemm.model.tensors import F16

_ROUNDS = 15
_WARM_UP_ROUNDS = 3
_SHORTEST_SAMPLE_S = 0.02
_LONGEST_GRAPH = 200


def _device(torch: Any) -> tuple[str, str]:
    if torch.cuda.is_available():
        return "cuda", torch.cuda.get_device_name()
    return ("mps", "Apple GPU") if torch.backends.mps.is_available() else ("cpu", "CPU")


def _batch_timer(torch: Any, device: str, product: Callable[[], object]) -> Callable[[int], float]:
    """Gives a function that runs at least so many products and returns the seconds that one took."""
    wait = {"cuda": torch.cuda.synchronize, "mps": torch.mps.synchronize}.get(device, lambda: None)

    def timed(launch: Callable[[], object], count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            launch()
        wait()
        return (time.perf_counter() - start) / count

    timed(product, 1)
    if device != "cuda":
        return lambda count: timed(product, count)
    # Replaying a graph spares short products Python's launch overhead, which is not cuBLAS's doing.
    each = min(_LONGEST_GRAPH, math.ceil(_SHORTEST_SAMPLE_S / 4 / timed(product, 1)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(each):
            product()
    return lambda count: timed(graph.replay, math.ceil(count / each)) / each


def _measure(torch: Any, op: Operation, sample_s: float) -> dict[str, Any]:
    if reason := op.lacking("the native product", BLAS_FIELDS):
        return {"status": "unsupported", "reason": reason}
    device, device_name = _device(torch)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = op.arithmetic.sums == F16
    seeded = torch.Generator().manual_seed(1)

    def matrix(tensor: Tensor) -> Any:
        values = torch.rand((tensor.rows, tensor.columns), generator=seeded) * 2 - 1
        stored = values.to(device, torch.float16 if tensor.format == F16 else torch.float32)
        return stored.T if tensor.transposed else stored

    a, b, start = (matrix(op.tensors()[name]) for name in "abc")
    c = start.clone()

    def product() -> None:
        if (op.alpha, op.beta) == (1, 0):
            torch.matmul(a, b, out=c)
        else:
            c.addmm_(a, b, beta=op.beta, alpha=op.alpha)

    def wide(values: Any) -> Any:
        return (values.cpu() if device == "mps" else values).double()

    product()
    reference = op.alpha * wide(a) @ wide(b) + op.beta * wide(start)
    error = float((wide(c) - reference).norm()) / max(float(reference.norm()), op.typical_norm)
    found = {"device": device_name, "params": {"torch": str(torch.__version__), "device": device}}
    if not error <= op.allowed_error:
        return {**found, "status": "wrong", "reason": f"error {error:.1e} is over {op.allowed_error:.0e}"}

    time_one = _batch_timer(torch, device, product)
    seconds = [time_one(1)]
    for _ in range(_WARM_UP_ROUNDS + _ROUNDS):
        c.copy_(start)
        # The browser's finalists take turns, so none meets the power limit that an unbroken load does.
        time.sleep(sample_s)
        seconds.append(time_one(math.ceil(sample_s / seconds[-1])))
    samples = [float(f"{1000 * each:.6g}") for each in seconds[-_ROUNDS:]]
    return {**found, "status": "ok", "error": error, "samples_ms": samples, "timer": "wall"}


def native_result(op: Operation, sample_s: float = _SHORTEST_SAMPLE_S) -> Result:
    """`sample_s` should match the browser's samples, since a GPU's clock sags under longer loads."""
    found: dict[str, Any]
    try:
        import torch

        found = _measure(torch, op, max(sample_s, _SHORTEST_SAMPLE_S))
    except ImportError:
        found = {"status": "unsupported", "reason": "PyTorch is not installed"}
    except RuntimeError as error:
        found = {"status": "unsupported", "reason": str(error).partition("\n")[0][:500]}
    return Result(operation=op, kernel=NATIVE, api="native", final=True, stage="final", **found)
