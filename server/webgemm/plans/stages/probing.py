"""Stages that measure the GPU itself."""

from collections.abc import Sequence

from webgemm.model import Probe
from webgemm.plans.protocol import ProbeTask, Step
from webgemm.plans.stages.trials import Context, Stage
from webgemm.probes import arithmetic, fragments, memory
from webgemm.probes.workload import Experiment


def _key(probe: Probe) -> tuple[object, ...]:
    return probe.name, *sorted(probe.params.items())


def task_for(experiment: Experiment, *, last: bool, ahead: Sequence[str] = ()) -> ProbeTask:
    """A step's probes share their buffers, and the last one frees them. `ahead` is WGSL to compile first."""
    options = {**experiment.options, "last": last, "ahead": list(ahead)}
    return ProbeTask(probe=experiment.probe, module=f"/static/probes/{experiment.module}.js", options=options)


def _sources(experiments: Sequence[Experiment]) -> list[str]:
    workloads = [w for experiment in experiments for w in experiment.workloads if w.api == "webgpu"]
    return list(dict.fromkeys(each.source for workload in workloads for each in workload.passes))


def probe_each(ctx: Context, label: str, experiments: Sequence[Experiment]) -> Stage[None]:
    """Asks for those of the experiments that have no outcome yet."""
    done = {_key(probe) for probe in ctx.probes}
    if waiting := [experiment for experiment in experiments if _key(experiment.probe) not in done]:
        # A step that is taken up again may have met a shader that crashes the compiler: go one by one.
        ahead = _sources(waiting) if len(waiting) == len(experiments) else []
        tasks = [task_for(e, last=e is waiting[-1], ahead=ahead * (e is waiting[0])) for e in waiting]
        yield Step(mode="probe", label=label, probes=tasks)


def measured(ctx: Context, name: str) -> float | None:
    return next((probe.value for probe in ctx.probes if probe.name == name and not probe.params), None)


def ceilings(ctx: Context, *, brief: bool = True) -> Stage[None]:
    """Those that a roofline needs, through WebGL2 where there is no WebGPU."""
    webgpu, webgl = ctx.environment.webgpu, ctx.environment.webgl

    def experiments() -> list[Experiment]:
        if webgpu:
            plain = [arithmetic.fma_peak(brief), memory.memory_bandwidth(webgpu)]
            return plain + arithmetic.other_peaks(webgpu, ctx.settings.precisions or ["f32"]) * brief
        return fragments.ceilings(webgl) if webgl else []

    # Rendering them on each request after a plan's first trial would only slow its replies.
    if not ctx.history:
        yield from probe_each(ctx, "Measuring this GPU's ceilings", experiments())
