"""The profile card: what a run's probes found, as data for the page, the report and the terminal."""

from dataclasses import dataclass

from webgemm.model import Probe, Run
from webgemm.probes.tips import TIPS
from webgemm.reports.devices import device_name, is_software
from webgemm.reports.profile.findings import NOTABLE, SUBJECTS, Subject, times
from webgemm.reports.profile.readings import Readings, clipped, interval_of, usable
from webgemm.reports.profile.roofline import Share, roofline_chart, shares
from webgemm.reports.wording import figure, rounded

_WORTH_STAGING = 2
_LARGEST_BLOCK = 16
_TIPS_ADVISED = 3
_FIGURES: tuple[tuple[str, str, str, dict[str, str]], ...] = (
    ("Arithmetic, f32", "GFLOPS", "fma-peak", {}),
    ("Arithmetic, f16", "GFLOPS", "fma-peak", {"precision": "f16"}),
    ("Subgroup matrices", "GFLOPS", "matrix-peak", {}),
    *((f"Matrices, {p}", "GFLOPS", "matrix-peak", {"precision": p}) for p in ("f32", "f16", "f16acc")),
    ("Memory", "GB/s", "memory-bandwidth", {}),
    ("Shared memory", "GB/s", "shared-bandwidth", {}),
    ("Multiply-add latency", "ns", "fma-latency", {}),
    ("A dispatch", "µs", "dispatch-overhead", {}),
    ("Subgroup size", "threads", "subgroup-size", {}),
)


@dataclass(frozen=True)
class Figure:
    label: str
    value: float | None
    unit: str
    interval: tuple[float, float] | None
    reason: str
    """Why there is no value."""

    @property
    def texts(self) -> tuple[str, str]:
        """The value and its interval as they are written, or empty."""
        if self.value is None:
            return "", ""
        if self.interval:
            shown = rounded(self.value, *self.interval)
            return shown.value, shown.interval
        return f"{self.value:.0f}" if self.unit == "threads" else figure(self.value), ""


@dataclass(frozen=True)
class TipOutcome:
    number: int
    advice: str
    verdict: str
    speed_up: float | None
    evidence: str


@dataclass(frozen=True)
class Card:
    gpu: str
    software: bool
    figures: list[Figure]
    shares: list[Share]
    roofline: str | None
    subjects: list[Subject]
    tips: list[TipOutcome]
    advice: list[str]
    warnings: list[str]

    @property
    def full(self) -> bool:
        """Whether it holds more than the ceilings that plan `quick` measures."""
        return bool(self.subjects or self.tips)

    def written(self, value: float) -> str:
        """One of the card's own figures keeps its digits wherever it is quoted."""
        return next((shown.texts[0] for shown in self.figures if shown.value == value), figure(value))


def _figures(readings: Readings) -> list[Figure]:
    return [
        Figure(label, usable(probe.value), unit, interval_of(probe), clipped(probe.reason))
        for label, unit, name, params in _FIGURES
        if (probe := readings.probe(name, **params))
    ]


def _tip_outcome(number: int, probe: Probe) -> TipOutcome:
    tip, seen = TIPS[number], probe.observed
    speed_up = usable(probe.value) if tip.against else None
    evidence = clipped(probe.reason)
    if speed_up:
        interval = interval_of(probe)
        spread = f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
        evidence = f"{times(speed_up)}{spread} against {tip.against}"
    elif isinstance(seen, dict):
        evidence = f"{seen.get('without')!s:.20} without, {seen.get('with')!s:.20} with"
    return TipOutcome(number, tip.advice, clipped(probe.verdict) or "not measured", speed_up, evidence)


def _shared_advice(peak: float, bandwidth: float, shared: float) -> str:
    gain = times(shared / bandwidth)
    if shared < _WORTH_STAGING * bandwidth:
        return f"Try without shared memory: it is read at only {gain} the rate of memory."
    # A thread with an n by n block of outputs does 2n² FLOPs for 8n bytes.
    side = max(1, round(4 * peak / shared))
    block = f" With {side}×{side} outputs a thread, it about keeps up with the arithmetic." * (
        side <= _LARGEST_BLOCK
    )
    return f"Stage reused tiles in shared memory, which is {gain} as fast as memory.{block}"


def _ceiling_advice(readings: Readings) -> list[str]:
    peak, bandwidth = readings.value("fma-peak"), readings.value("memory-bandwidth")
    if not (peak and bandwidth):
        return []
    advice = [
        f"Do at least {figure(peak / bandwidth)} FLOPs for each byte that comes from memory; "
        "below that, bandwidth sets the speed."
    ]
    if shared := readings.value("shared-bandwidth"):
        advice.append(_shared_advice(peak, bandwidth, shared))
    if (matrices := readings.value("matrix-peak", precision="f16")) and matrices > NOTABLE * peak:
        advice.append(f"Use subgroup matrices for f16: they reach {times(matrices / peak)} the f32 ceiling.")
    if overhead := readings.value("dispatch-overhead"):
        side = (peak * 1e3 * overhead / 2) ** (1 / 3)
        advice.append(
            f"Batch small products: a dispatch costs {figure(overhead)} µs, "
            f"as long as a product {side:,.0f} on a side takes at the ceiling."
        )
    return advice


def _tip_advice(tips: list[TipOutcome]) -> list[str]:
    helpful = [(tip.speed_up, tip) for tip in tips if tip.verdict == "helps" and tip.speed_up]
    return [
        f"{tip.advice} (tip {tip.number}): {times(gain)} as fast as {TIPS[tip.number].against}."
        for gain, tip in sorted(helpful, key=lambda pair: -pair[0])[:_TIPS_ADVISED]
        if gain > NOTABLE
    ]


def profile_card(run: Run) -> Card | None:
    """None for a run with no probe that the card knows."""
    readings = Readings(run.probes)
    figures = _figures(readings)
    subjects = [s for s in (subject(readings) for subject in SUBJECTS) if s.charts or s.findings]
    tips = [_tip_outcome(n, probe) for n in range(len(TIPS)) if (probe := readings.probe("tip", number=n))]
    if not (figures or subjects or tips):
        return None
    api = "webgpu" if run.environment.webgpu else "webgl2"
    found, bandwidth = shares(run, readings), readings.value("memory-bandwidth")
    warnings = []
    if wrong := readings.wrong_answers():
        warnings.append(f"These probes gave a wrong answer, and so no figure: {', '.join(wrong[:10])}.")
    if any(share.share > 1 for share in found):
        warnings.append(
            "A share over 100% means that the matrices stayed in a cache, or that the GPU's speed changed."
        )
    return Card(
        gpu=device_name(run.environment, api),
        software=is_software(run.environment, api),
        figures=figures,
        shares=found,
        roofline=roofline_chart(found, bandwidth) if found and bandwidth else None,
        subjects=subjects,
        tips=tips,
        advice=[
            *_ceiling_advice(readings),
            *(line for s in subjects for line in s.advice),
            *_tip_advice(tips),
        ],
        warnings=warnings,
    )
