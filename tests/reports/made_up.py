"""Synthetic runs, for tests of what reads them."""

import random
from uuid import uuid4

from webgemm.model import Run

NVIDIA = {
    "webgpu": {"vendor": "nvidia"},
    "webgl": {"renderer": "ANGLE (NVIDIA, Vulkan 1.4.312 (NVIDIA NVIDIA H200 (0x00002335)), NVIDIA)"},
}


def noisy(ms, seed=0, count=10, noise=0.01):
    rng = random.Random(seed)
    return [ms * rng.lognormvariate(0, noise) for _ in range(count)]


def result(samples_ms=(), kernel="tiled", size=256, **more):
    fields = {"kernel": kernel, "api": "webgpu", "m": size, "n": size, "k": size, "status": "ok"}
    return {
        **fields,
        "final": True,
        "timer": "timestamp",
        "error": 1e-7,
        "samples_ms": list(samples_ms),
        **more,
    }


def run_of(*results, environment=NVIDIA, plan="quick", **more):
    return Run(format=1, id=uuid4(), plan=plan, environment=environment, results=list(results), **more)
