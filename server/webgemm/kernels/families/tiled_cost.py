"""Estimates how long a setting of `tiled` takes.

The constants are fitted to timings on an H200. For another GPU only the number of cores
changes, so an estimate is good for ranking settings, and is never shown as a figure.
"""

import math
from collections.abc import Mapping
from typing import Any

from webgemm.model import Operation
from webgemm.model.tensors import ceil_div

FITTED_CORES = 132

COSTS = {
    # Microseconds.
    "launch": 0.122,
    "pass": 1.28,
    "wave": 2.32,
    # A microsecond's worth, for one core.
    "flops": 765e3,
    "bytes": 32.4e3,
    # Work beside each multiply-add, in multiply-adds.
    "shared_read": 2.08,
    "staging": 23.5,
    "barrier": 22.4,
    "no_prefetch": 0.307,
    "decoding": 36.2,
    "block_header": 470,
    "load_wait": 10,
    "unstaged": 1.72,
    # Shares added to staging.
    "misaligned": 0.543,
    "no_scatter": 0.128,
    # The factor on an unstaged operand that lies along K.
    "strided": 3.95,
    # Storing a tile costs as much as this depth of K.
    "store_depth": 29.7,
    "unhidden_store_depth": 3.19,
    # With this many groups of 32 threads, a core waits as long as it works.
    "starved_warps": 3.47,
    "core_registers": 65536,
    "spare_registers": 56,
    "decoding_registers": 32,
}


def groups_a_core(groups: int, cores: int) -> float:
    """The busiest core's share. Where the count of cores is a guess, so is the last wave: half of one."""
    if cores == FITTED_CORES:
        return ceil_div(groups, cores)
    return 1 if groups <= cores else groups / cores + 0.5


def microseconds(p: Mapping[str, Any], op: Operation, cores: int = FITTED_CORES) -> float:
    """From its tiles, the waves that they run in, and its extra passes."""
    c, outputs, tile = COSTS, p["outputs_m"] * p["outputs_n"], p["tile_m"] * p["tile_n"]
    threads = tile // outputs * p["slices"]
    parts = max(1, min(p["split_k"], op.k // p["tile_k"]))
    load = groups_a_core(op.batch * ceil_div(op.m, p["tile_m"]) * ceil_div(op.n, p["tile_n"]) * parts, cores)
    decodes = op.quantised and not p["repack"]
    registers = outputs + c["spare_registers"] + c["decoding_registers"] * decodes
    resident = min(load, max(1, c["core_registers"] // (threads * registers)))
    ragged, b_along_k = bool(op.n % 4 or op.k % 4), op.trans_b or op.quantised

    def loading(staged: int, side: str, along_k: bool) -> float:
        """A value serves a side of the tile, or only of a thread's block if it is not staged."""
        if staged:
            return float(c["staging"] / p[f"tile_{side}"])
        cost = c["unstaged"] + c["load_wait"] / p["unroll"]
        return float(cost / p[f"outputs_{side}"] * (c["strided"] if along_k else 1))

    loads = loading(p["shared_a"], "n", not op.trans_a) + loading(p["shared_b"], "m", b_along_k)
    if not p["repack"]:
        loads *= (1 + c["misaligned"] * ragged) * (1 + c["no_scatter"] * (1 - p["scatter"]))
    work = (
        1
        + loads
        + decodes * (c["decoding"] + c["block_header"] / p["tile_k"]) / p["tile_m"]
        + c["shared_read"] * (1 / p["outputs_m"] + 1 / p["outputs_n"])
        + c["barrier"] * p["slices"] / (p["tile_k"] * outputs)
        + c["no_prefetch"] * (2 - p["prefetch"])
    ) * math.hypot(1, c["starved_warps"] * 32 / (resident * threads))
    depth = op.k / parts * work + c["store_depth"] * p["slices"] + c["unhidden_store_depth"] / resident

    b_too = ragged or b_along_k
    passes = (parts > 1) + p["repack"] * (1 + b_too)
    moved = 4 * (parts > 1) * (parts + 1) * op.m * op.n + 8 * p["repack"] * (op.m + b_too * op.n) * op.k
    waiting = c["launch"] + c["pass"] * passes + c["wave"] * load / resident
    return float(waiting + 2 * load * tile * depth / c["flops"] + op.batch * moved / (c["bytes"] * cores))
