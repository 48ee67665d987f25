"""Measures the GPU itself: what a browser will not say about it."""

from collections.abc import Iterator

from webgemm.model import Probe, WebGpu
from webgemm.plans.stages.probing import ceilings, measured, probe_each
from webgemm.plans.stages.trials import Context, Plan, Stage
from webgemm.probes import arithmetic, compiling, fragments, memory, tips
from webgemm.probes.workload import Experiment, unmeasured

_SECONDS = 30
_WEBGL_ALONE_SECONDS = 6
_LAST_PROBE_S = 3
_ABOUT_PROBES = 110


def _webgpu_steps(ctx: Context, device: WebGpu) -> Iterator[tuple[str, list[Experiment]]]:
    peaks = [arithmetic.fma_peak_f16(device), *arithmetic.matrix_peaks(device), memory.shared_bandwidth()]
    yield "Multiply-add latency", [arithmetic.fma_latency()]
    yield "More ceilings", [*peaks, arithmetic.dispatch_overhead()]
    for op in arithmetic.OPS:
        yield f"Latency of {op}", arithmetic.chain_times(device, op)
    yield "Caches", memory.working_sets(device, measured(ctx, "memory-bandwidth"))
    yield "Memory habits", [*memory.access_rates(device), *memory.layout_rates(device)]
    yield "Banks and subgroups", [*memory.bank_rates(), memory.subgroup_size(device)]
    yield "Registers", arithmetic.register_rates()
    yield "Compile time", compiling.compile_times()
    yield "Twenty tips", tips.tip_experiments(device)


def _steps(ctx: Context) -> Iterator[tuple[str, list[Experiment]]]:
    if ctx.environment.webgpu:
        yield from _webgpu_steps(ctx, ctx.environment.webgpu)
    elif ctx.environment.webgl:
        yield "Latency", [unmeasured(Probe(name="fma-latency", unit="ns"), "it needs WebGPU")]
    if ctx.environment.webgl:
        yield "Half precision", fragments.half_precision(ctx.environment.webgl)


def _stages(ctx: Context) -> Stage[None]:
    yield from ceilings(ctx, brief=False)
    for label, experiments in _steps(ctx):
        for step in probe_each(ctx, label, experiments, until_s=_SECONDS - _LAST_PROBE_S):
            # Where only some probes will run, time is the better guide.
            by_count = ctx.environment.webgpu and not ctx.environment.webgpu.coarse_clock
            yield step.model_copy(update={"progress": len(ctx.probes) / _ABOUT_PROBES if by_count else None})


def _seconds(ctx: Context) -> float:
    webgl = ctx.environment.webgl
    return _SECONDS if ctx.environment.webgpu or (webgl and webgl.coarse_clock) else _WEBGL_ALONE_SECONDS


PLANS = [Plan("profile", "This GPU's ceilings, caches and habits.", _stages, _seconds)]
