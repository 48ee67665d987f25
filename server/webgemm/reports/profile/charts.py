"""Small charts for the profile card. They are plain SVG: the measuring page loads no chart library."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from webgemm.reports.profile.readings import Curve

WIDTH, HEIGHT = 360, 210
LEFT, RIGHT, TOP, BOTTOM = 42, 342, 10, 172
_MOST_TICKS = 6


@dataclass(frozen=True)
class Series:
    name: str
    points: Curve
    """In the chart's own coordinates."""
    titles: Sequence[str]
    line: bool
    dots: bool


@dataclass(frozen=True)
class Lines:
    caption: str
    x_label: str
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    series: Sequence[Series]


@dataclass(frozen=True)
class Bars:
    caption: str
    values: Mapping[str, float]


def short(value: float) -> str:
    scale, suffix = next(((s, x) for s, x in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= s), (1, ""))
    return f"{value / scale:.3g}{suffix}"


def whole(value: float) -> str:
    return f"{value:,.0f}"


def size_text(count: float) -> str:
    return f"{count / 2**20:.4g} MiB" if count >= 2**20 else f"{count / 2**10:.4g} KiB"


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]
    low: float
    high: float
    log: bool
    text: Callable[[float], str] = short

    def share(self, value: float) -> float:
        if self.high == self.low:
            return 0.5
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def _thinned(ticks: Sequence[float]) -> Sequence[float]:
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]


def log_axis(values: Iterable[float], base: int = 10, text: Callable[[float], str] = short) -> Axis:
    powers = [round(math.log(value, base), 9) for value in values]
    ticks = [float(base) ** power for power in range(math.floor(min(powers)), math.ceil(max(powers)) + 1)]
    return Axis(_thinned(ticks), ticks[0], ticks[-1], log=True, text=text)


def linear_axis(values: Iterable[float]) -> Axis:
    most = max(values)
    unit = 10.0 ** math.floor(math.log10(most / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if most <= 5 * unit * factor)
    ticks = [step * index for index in range(math.ceil(most / step) + 1)]
    return Axis(ticks, 0, ticks[-1], log=False)


def placed(points: Curve, x: Axis, y: Axis) -> Curve:
    return [
        (round(LEFT + x.share(a) * (RIGHT - LEFT), 1), round(BOTTOM - y.share(b) * (BOTTOM - TOP), 1))
        for a, b in points
    ]


def chart(caption: str, x_label: str, x: Axis, y: Axis, series: Sequence[Series]) -> Lines:
    x_ticks = [(placed([(tick, y.low)], x, y)[0][0], x.text(tick)) for tick in x.ticks]
    y_ticks = [(placed([(x.low, tick)], x, y)[0][1], y.text(tick)) for tick in y.ticks]
    return Lines(caption, x_label, x_ticks, y_ticks, series)


def curves(
    caption: str, x_label: str, named: Mapping[str, Curve], x_text: Callable[[float], str] = whole
) -> list[Lines]:
    """Curves over doublings. A list of one chart, or of none if there is nothing to draw."""
    named = {name: points for name, points in named.items() if len(points) > 1}
    if not named:
        return []
    x = log_axis((a for points in named.values() for a, _ in points), 2, x_text)
    y = linear_axis(b for points in named.values() for _, b in points)
    series = [
        Series(name, placed(points, x, y), [f"{x_text(a)}: {short(b)}" for a, b in points], True, True)
        for name, points in named.items()
    ]
    return [chart(caption, x_label, x, y, series)]


def bars(caption: str, values: Mapping[str, float | None]) -> list[Bars]:
    """A list of one chart, or of none if there is nothing to draw."""
    known = {label: value for label, value in values.items() if value}
    return [Bars(caption, known)] if known else []
