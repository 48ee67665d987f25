"""What the probes say, subject by subject. Each sentence of advice rests on figures that it quotes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from webgemm.probes.arithmetic import FMA, OPS
from webgemm.probes.memory import ACCESSES, ORDERS, STRIDES
from webgemm.reports.charts import Axis, Bar, Point, Series, bars, plot
from webgemm.reports.profile.readings import Curve, Readings
from webgemm.reports.wording import figure

NOTABLE = 1.15
"""A point of a sweep has only two or three samples, so a smaller ratio is not called a difference."""

_CACHE_FALL = 1.3
_FALLING = 1.1
_REGISTER_FALL = 0.7
_F16_BITS = 10


@dataclass(frozen=True)
class Latency:
    op: str
    ns: float
    per_ns: float
    """The most operations a nanosecond that one workgroup, and so one core, reached."""
    threads: int
    """How many must be in flight to reach that: by Little's law, latency times throughput."""


def whole(value: float) -> str:
    return f"{value:,.0f}"


def size_text(count: float) -> str:
    return f"{count / 2**20:.4g} MiB" if count >= 2**20 else f"{count / 2**10:.4g} KiB"


@dataclass
class Subject:
    title: str
    charts: list[str] = field(default_factory=list)
    bars_in_words: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    latencies: list[Latency] = field(default_factory=list)

    def add_curves(
        self, caption: str, along: str, curves: Mapping[str, Curve], text: Callable[[float], str] = whole
    ) -> None:
        series = [
            Series(name, [Point(x, y) for x, y in curve]) for name, curve in curves.items() if len(curve) > 1
        ]
        if series:
            self.charts.append(plot(caption, series, Axis(along, log=2, text=text)))

    def add_bars(self, caption: str, values: Mapping[str, float | None]) -> None:
        if rows := [Bar(label, value) for label, value in values.items() if value]:
            self.charts.append(bars(caption, rows))
            listed = "; ".join(f"{row.label} {figure(row.value)}" for row in rows)
            self.bars_in_words.append(f"{caption}: {listed}")


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2f}×"


def _ratio(first: float | None, second: float | None) -> float | None:
    return first / second if first and second else None


def latency(readings: Readings) -> Subject:
    subject = Subject("Latency and throughput")
    by_threads = {op: readings.curve("chain-time", "threads", op=op, chains=1) for op in OPS}
    by_chains = {op: readings.curve("chain-time", "chains", op=op, threads=1) for op in OPS}
    for op, curve in by_threads.items():
        alone = (op == FMA and readings.value("fma-latency")) or dict(curve).get(1)
        if alone and len(curve) > 1:
            fullest = curve[-1][0]
            crowded = [
                (fullest, ns) for _, ns in readings.curve("chain-time", "chains", op=op, threads=fullest)
            ]
            per_ns = max(threads / ns for threads, ns in curve + crowded)
            subject.latencies.append(Latency(op, alone, per_ns, max(1, round(alone * per_ns))))
    subject.add_curves("One dependent operation, ns", "Threads in the workgroup", by_threads)
    subject.add_curves("One operation in a lone thread, ns", "Independent chains", by_chains)
    if fma := next((each for each in subject.latencies if each.op == FMA), None):
        subject.advice.append(
            f"Keep about {fma.threads:,} independent multiply-adds in flight on each core, as threads or as "
            f"separate sums within a thread: each waits {figure(fma.ns)} ns for the one before."
        )
    return subject


def cache_edges(curve: Curve) -> list[float]:
    """The sizes after which the rate falls far, and does not recover."""
    envelope = [(size, max(rate for _, rate in curve[index:])) for index, (size, _) in enumerate(curve)]
    falls: list[list[tuple[float, float]]] = []
    for before, after in pairwise(envelope):
        if before[1] > _FALLING * after[1]:
            if not falls or falls[-1][-1] != before:
                falls.append([before])
            falls[-1].append(after)
    return [fall[0][0] for fall in falls if fall[0][1] > _CACHE_FALL * fall[-1][1]]


def caches(readings: Readings) -> Subject:
    curve = readings.curve("working-set-rate", "bytes")
    subject = Subject("Caches")
    subject.add_curves("Reading, GB/s", "Working set", {"": curve}, size_text)
    if edges := cache_edges(curve):
        listed = " and after ".join(map(size_text, edges))
        subject.findings.append(f"Reading slows after {listed}, where the data outgrows a cache.")
        gain = dict(curve)[edges[-1]] / curve[-1][1]
        if gain > NOTABLE:
            subject.advice.append(
                f"Order tiles so that the data in use stays within {size_text(edges[-1])}: it is then read "
                f"{times(gain)} as fast as from a set of {size_text(curve[-1][0])}."
            )
    elif subject.charts:
        subject.findings.append(f"No cache shows up to {size_text(curve[-1][0])}.")
    return subject


def accesses(readings: Readings) -> Subject:
    subject = Subject("Width of access")
    for action, doing in (("read", "Reading"), ("write", "Writing")):
        rates = {access: readings.value("access-rate", action=action, access=access) for access in ACCESSES}
        subject.add_bars(f"{doing} this much a thread, GB/s", rates)
        one, vector, four = rates.values()
        if not (one and vector and four):
            continue
        subject.findings.append(
            f"{doing}: one vec4 runs at {times(vector / one)} the rate of one float, "
            f"and four vec4 at {times(four / vector)} the rate of one."
        )
        best, rate = ("four vec4", four) if four > NOTABLE * vector else ("a vec4", vector)
        if rate > NOTABLE * one:
            subject.advice.append(
                f"{action.title()} {best} a thread: {times(rate / one)} as fast as one float."
            )
    return subject


def layouts(readings: Readings) -> Subject:
    subject = Subject("Buffers, textures and order")
    rates = {
        storage: {order: readings.value("layout-rate", storage=storage, order=order) for order in ORDERS}
        for storage in ("buffer", "texture")
    }
    for storage, by_order in rates.items():
        subject.add_bars(f"Reading a {storage}, GB/s", by_order)
    buffer, texture = (max(filter(None, by_order.values()), default=None) for by_order in rates.values())
    if gain := _ratio(texture, buffer):
        subject.findings.append(f"At its best order, a texture is read at {times(gain)} a buffer's rate.")
        if gain > NOTABLE:
            subject.advice.append(
                f"Try textures for the inputs: they are read {times(gain)} as fast as buffers."
            )
    if (loss := _ratio(rates["buffer"]["row-major"], rates["buffer"]["column-major"])) and loss > NOTABLE:
        subject.advice.append(
            f"Let neighbouring threads read along a buffer's rows: {times(loss)} as fast as down its columns."
        )
    return subject


def banks(readings: Readings) -> Subject:
    rates = {stride: readings.value("bank-rate", stride=stride) for stride in STRIDES}
    labelled = {f"{stride} apart": rate for stride, rate in rates.items()}
    subject = Subject("Shared memory")
    subject.add_bars("Threads reading words this far apart, GB/s", labelled)
    if (cost := _ratio(rates[1], rates[32])) and (cure := _ratio(rates[33], rates[32])):
        if min(cost, cure) > NOTABLE:
            subject.findings.append(f"With every thread on one bank, a read takes {times(cost)} as long.")
            subject.advice.append(
                f"Pad shared rows that are read down a column: a stride of 33 is {times(cure)} as fast as 32."
            )
        else:
            subject.findings.append("Bank conflicts have no cost here that padding would remove.")
    return subject


def register_cliff(curve: Curve) -> int | None:
    """The index of the first count from which the rate stays well under its best."""
    best = max((rate for _, rate in curve), default=0)
    last_fast = max((i for i, (_, rate) in enumerate(curve) if rate >= _REGISTER_FALL * best), default=0)
    return last_fast + 1 if last_fast + 1 < len(curve) else None


def registers(readings: Readings) -> Subject:
    curve = readings.curve("register-rate", "registers")
    subject = Subject("Registers")
    subject.add_curves("Multiply-adds, GFLOPS", "Live values a thread", {"": curve})
    if cliff := register_cliff(curve):
        (safe, _), (count, rate) = curve[cliff - 1 : cliff + 1]
        share = rate / max(rate for _, rate in curve)
        subject.findings.append(f"Speed falls between {whole(safe)} and {whole(count)} live values a thread.")
        subject.advice.append(
            f"Keep a thread to about {whole(safe)} live values: at {whole(count)}, arithmetic runs at "
            f"{share:.0%} of its best."
        )
    elif subject.charts:
        subject.findings.append(f"Speed holds up to {whole(curve[-1][0])} live values a thread.")
    return subject


def _why_rgba16f(cached: float, streamed: float) -> str:
    if cached > NOTABLE:
        return (
            f"RGBA16F should help here: even from the cache its texels are fetched {times(cached)} as fast "
            "as RGBA32F's, and a WebGL2 product is bound by fetching."
        )
    if streamed > NOTABLE:
        return (
            f"RGBA16F should help here only once the matrices outgrow the cache: from memory it is fetched "
            f"{times(streamed)} as fast as RGBA32F, but from the cache {times(cached)}."
        )
    return (
        f"RGBA16F should not help here: it is fetched at {times(cached)} RGBA32F's rate from the cache, "
        f"and {times(streamed)} from memory."
    )


def half_precision(readings: Readings) -> Subject:
    subject = Subject("Half precision")
    fetches = {
        f"RGBA{precision[1:]}F, {place}": readings.value("fetch-rate", precision=precision, within=place)
        for place in ("cache", "memory")
        for precision in ("f32", "f16")
    }
    arithmetic = {
        "WGSL f32": readings.value("fma-peak"),
        "WGSL f16": readings.value("fma-peak", precision="f16"),
        **{f"GLSL {name}": readings.value("fragment-rate", precision=name) for name in ("highp", "mediump")},
    }
    if not arithmetic["WGSL f16"]:
        del arithmetic["WGSL f32"]
    subject.add_bars("Texture fetches, Gtexel/s", fetches)
    subject.add_bars("Arithmetic, GFLOPS", arithmetic)

    if bits := readings.value("mediump-bits"):
        meaning = (
            "true half precision" if bits <= _F16_BITS else "more than f16's 10, so it is not half precision"
        )
        speed = _ratio(arithmetic["GLSL mediump"], arithmetic["GLSL highp"])
        pace = f" It runs at {times(speed)} the rate of highp." if speed else ""
        subject.findings.append(f"mediump keeps {whole(bits)} bits of fraction: {meaning}.{pace}")
    cached, streamed = (
        _ratio(fetches[f"RGBA16F, {at}"], fetches[f"RGBA32F, {at}"]) for at in ("cache", "memory")
    )
    if cached and streamed:
        subject.findings.append(_why_rgba16f(cached, streamed))
        if (gain := max(cached, streamed)) > NOTABLE:
            subject.advice.append(
                f"In WebGL2, store inputs as RGBA16F: fetches are up to {times(gain)} as fast."
            )
    if rate := _ratio(arithmetic["WGSL f16"], arithmetic.get("WGSL f32")):
        use = "Sum in f16 where its error is bearable" if rate > NOTABLE else "Keep sums in f32"
        subject.advice.append(f"{use}: f16 arithmetic runs at {times(rate)} the f32 rate.")
    return subject


def compiling(readings: Readings) -> Subject:
    curve = readings.curve("compile-time", "statements")
    subject = Subject("Compiling")
    subject.add_bars("A shader of this length, ms", {f"{whole(n)} lines": ms for n, ms in curve})
    return subject


SUBJECTS = (latency, caches, registers, accesses, layouts, banks, compiling, half_precision)
