"""Times PyTorch's matmul (cuBLAS on NVIDIA) on the same operations, as the mark to aim at."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Any

from webgemm.headless.native_products import Launch, obstacle, product_for, wide
from webgemm.model import NATIVE, Operation, Result
from webgemm.model.tensors import F16, round_up

_ROUNDS = 15
_WARM_UP_ROUNDS = 3
_SHORTEST_SAMPLE_S = 0.02
_LONGEST_GRAPH = 200


def _device(torch: Any) -> tuple[str, str]:
    if torch.cuda.is_available():
        return "cuda", torch.cuda.get_device_name()
    return ("mps", "Apple GPU") if torch.backends.mps.is_available() else ("cpu", "CPU")


def _batch_timer(torch: Any, device: str, on_copy: Launch, copies: int) -> Callable[[int], float]:
    """Gives a function that runs at least so many products and returns the seconds that one took."""
    wait = {"cuda": torch.cuda.synchronize, "mps": torch.mps.synchronize}.get(device, lambda: None)
    turns = itertools.cycle(range(copies))

    def product() -> object:
        return on_copy(next(turns))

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
    each = round_up(min(_LONGEST_GRAPH, math.ceil(_SHORTEST_SAMPLE_S / 4 / timed(product, 1))), copies)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(each):
            product()
    return lambda count: timed(graph.replay, math.ceil(count / each)) / each


def _measure(torch: Any, op: Operation, sample_s: float) -> dict[str, Any]:
    device, device_name = _device(torch)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = op.arithmetic.sums == F16
    product = product_for(torch, device, op)
    allowed = product.notes.get("error_allowed", op.allowed_error)

    def error_of(launch: Launch) -> float:
        product.reset()
        difference = wide(launch(0)) - product.reference
        return float(difference.norm()) / max(float(product.reference.norm()), op.typical_norm)

    errors = {name: error_of(launch) for name, launch in product.setups.items()}
    params = {"torch": str(torch.__version__), "device": device}
    found = {"device": device_name, "params": params, **product.notes}
    copies = product.notes.get("weight_copies", 1)
    timers = {
        name: _batch_timer(torch, device, product.setups[name], copies)
        for name, error in errors.items()
        if error <= allowed
    }
    if not timers:
        return {
            **found,
            "status": "wrong",
            "reason": f"error {min(errors.values()):.1e} is over {allowed:.0e}",
        }

    def samples_of(name: str, rounds: int) -> list[float]:
        seconds = [timers[name](1)]
        for _ in range(rounds):
            product.reset()
            # The browser's finalists take turns, so none meets the power limit that an unbroken load does.
            time.sleep(sample_s)
            seconds.append(timers[name](math.ceil(sample_s / seconds[-1])))
        return seconds

    best = next(iter(timers))
    if op.quantised or len(product.setups) > 1:
        best = params["setup"] = min(timers, key=lambda name: min(samples_of(name, _WARM_UP_ROUNDS)))
    samples = [float(f"{1000 * each:.6g}") for each in samples_of(best, _WARM_UP_ROUNDS + _ROUNDS)[-_ROUNDS:]]
    return {**found, "status": "ok", "error": errors[best], "samples_ms": samples, "timer": "wall"}


def native_result(op: Operation, sample_s: float = _SHORTEST_SAMPLE_S) -> Result:
    """`sample_s` should match the browser's samples, since a GPU's clock sags under longer loads."""
    found: dict[str, Any]
    try:
        if reason := obstacle(op):
            found = {"status": "unsupported", "reason": reason}
        else:
            import torch

            found = _measure(torch, op, max(sample_s, _SHORTEST_SAMPLE_S))
    except ImportError:
        found = {"status": "unsupported", "reason": "PyTorch is not installed"}
    except (RuntimeError, AttributeError, TypeError) as error:
        # The int4 and fused calls are private to PyTorch, and differ from version to version.
        found = {"status": "unsupported", "reason": str(error).partition("\n")[0][:500]}
    return Result(operation=op, kernel=NATIVE, api="native", final=True, stage="final", **found)
