"""Sets each published result against the ceilings that were measured in the same run."""

from dataclasses import dataclass

from webgemm.gpus import identify_device
from webgemm.model import Environment, Operation, Result, Run
from webgemm.reports.devices import API_NAMES
from webgemm.reports.profile.charts import Lines, Series, chart, log_axis, placed, short
from webgemm.reports.profile.readings import Readings, text_of, usable

_MOST_RESULTS = 200


@dataclass(frozen=True)
class Share:
    kernel: str
    api: str
    operation: str
    gflops: float
    intensity: float
    """FLOPs for each byte that the product cannot avoid moving."""
    roof: str
    """The kind of arithmetic that the kernel uses."""
    peak: float
    ceiling: float
    """The lower of `peak` and what memory can feed at this intensity."""
    limit: str
    share: float


def intensity(op: Operation) -> float:
    elements = op.m * op.k + op.k * op.n + op.m * op.n * (2 if op.beta else 1)
    return op.flops / (elements * op.element_bytes)


def _same_gpu(environment: Environment, api: str, other: str) -> bool:
    """One page's two APIs can run on different devices."""
    first, second = (identify_device(environment, each) for each in (api, other))
    named_apart = first.model and second.model and first.model != second.model
    return (first.vendor, first.software) == (second.vendor, second.software) and not named_apart


def _roof(result: Result, readings: Readings) -> tuple[str, float | None]:
    if any("subgroup-matrix" in feature for feature in result.features):
        return f"{result.precision} matrices", readings.value("matrix-peak", precision=result.precision)
    if result.precision == "f16acc":
        return "f16 arithmetic", readings.value("fma-peak", precision="f16")
    return "f32 arithmetic", readings.value("fma-peak")


def shares(run: Run, readings: Readings) -> list[Share]:
    """For each operation and API, each kernel's best result that has a ceiling."""
    bandwidth = readings.value("memory-bandwidth")
    probed = "webgl2" if text_of(readings.probe("fma-peak"), "api") == "webgl2" else "webgpu"
    apis = [api for api in API_NAMES if api == probed or _same_gpu(run.environment, api, probed)]
    published = [result for result in run.results if result.published and result.api in apis]
    order = {op: place for place, op in enumerate(dict.fromkeys(result.operation for result in published))}
    found: dict[tuple[str, str, Operation], Share] = {}
    for result in sorted(published, key=lambda result: (order[result.operation], -(result.gflops or 0))):
        op, gflops, (roof, peak) = result.operation, usable(result.gflops), _roof(result, readings)
        if bandwidth and peak and gflops:
            ceiling = min(peak, intensity(op) * bandwidth)
            share = Share(
                kernel=result.kernel,
                api=result.api,
                operation=str(op),
                gflops=gflops,
                intensity=intensity(op),
                roof=roof,
                peak=peak,
                ceiling=ceiling,
                limit=roof if ceiling == peak else "memory",
                share=gflops / ceiling,
            )
            found.setdefault((result.kernel, result.api, op), share)
    return list(found.values())[:_MOST_RESULTS]


def roofline_chart(found: list[Share], bandwidth: float) -> Lines:
    peaks = {share.roof: share.peak for share in found}
    ridges = [peak / bandwidth for peak in peaks.values()]
    x = log_axis([min(ridges) / 4, 2 * max(ridges), *(share.intensity for share in found)])
    y = log_axis([x.low * bandwidth, *(1.1 * peak for peak in peaks.values()), *(s.gflops for s in found)])
    series = []
    for api, name in API_NAMES.items():
        if own := [share for share in found if share.api == api]:
            titles = [f"{s.kernel}, {s.operation}: {short(s.gflops)} GFLOPS" for s in own]
            points = placed([(share.intensity, share.gflops) for share in own], x, y)
            series.append(Series(name, points, titles, line=False, dots=True))
    for roof, peak in peaks.items():
        corners = [(x.low, x.low * bandwidth), (peak / bandwidth, peak), (x.high, peak)]
        series.append(Series(f"Ceiling: {roof}", placed(corners, x, y), [], line=True, dots=False))
    return chart("Roofline, GFLOPS", "FLOPs a byte", x, y, series)
