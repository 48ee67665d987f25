"""Plotly figures for runs. Backgrounds are clear and colours mid-toned, so they suit light and dark pages."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Any

import plotly.graph_objects as go

from webgemm.model import Operation, Result, Run

COLOURS = ("#14a08a", "#d4860f", "#8a83bd", "#3b82f6", "#e5484d", "#7f8a8e")
MUTED = COLOURS[-1]

_API_COLOURS = {"webgpu": COLOURS[0], "webgl2": COLOURS[1]}
_RIVAL_COLOUR = COLOURS[2]
_GRID = "rgba(138, 148, 166, 0.25)"
_CLEAR = "rgba(0, 0, 0, 0)"
_BARS_SHOWN = 40
_BAR_PIXELS = 30
_LONGEST_LABEL = 30


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    low: float
    high: float
    colour: str = COLOURS[0]


@dataclass(frozen=True)
class Point:
    x: float
    value: float
    low: float
    high: float


def as_text(text: str) -> str:
    """Plotly reads tags in labels, and TeX between dollar signs. Pass it users' text only through this."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def styled(traces: Sequence[Any], x_title: str, y_title: str = "", height: int = 320) -> Any:
    """A figure in the site's style."""
    axis = {"automargin": True, "gridcolor": _GRID, "zerolinecolor": _GRID, "fixedrange": True}
    layout = {
        "template": "none",
        "height": height,
        "margin": {"l": 8, "r": 16, "t": 8, "b": 8},
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "colorway": COLOURS,
        "showlegend": len(traces) > 1,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": {**axis, "title": {"text": x_title, "standoff": 8}},
        "yaxis": {**axis, "title": {"text": y_title, "standoff": 8}},
    }
    return go.Figure(list(traces), layout)


def _whiskers(marks: Sequence[Bar | Point]) -> dict[str, Any]:
    return {
        "array": [mark.high - mark.value for mark in marks],
        "arrayminus": [mark.value - mark.low for mark in marks],
        "thickness": 1.5,
    }


def _bar_trace(bars: Sequence[Bar], places: Sequence[int], name: str = "") -> Any:
    return go.Bar(
        name=name,
        orientation="h",
        x=[bar.value for bar in bars],
        y=list(places),
        marker={"color": [bar.colour for bar in bars]},
        error_x={**_whiskers(bars), "color": MUTED},
        hovertext=[as_text(bar.label) for bar in bars],
        hovertemplate="%{hovertext}: %{x:,.4~r} GFLOPS<extra></extra>",
    )


def _tick(label: str) -> str:
    lines = (
        line if len(line) <= _LONGEST_LABEL else f"{line[:_LONGEST_LABEL]}…" for line in label.split("\n")
    )
    return "<br>".join(f"{as_text(line)} " for line in islice(lines, 2))


def _labelled(traces: Sequence[Any], labels: Sequence[str], x_title: str) -> Any:
    figure = styled(traces, x_title, height=80 + _BAR_PIXELS * len(labels) * len(traces))
    return figure.update_yaxes(
        tickvals=list(range(len(labels))),
        ticktext=[_tick(label) for label in labels],
        autorange="reversed",
        showgrid=False,
        zeroline=False,
    )


def bar_chart(bars: Sequence[Bar], x_title: str = "GFLOPS, with 95% interval") -> Any:
    """Horizontal bars with whiskers, from top to bottom in the order given."""
    return _labelled([_bar_trace(bars, range(len(bars)))], [bar.label for bar in bars], x_title)


def curves_chart(series: Mapping[str, Sequence[Point]], x_title: str, y_title: str) -> Any:
    """A named line with whiskers for each series, over a logarithmic axis of sizes."""
    traces = [
        go.Scatter(
            name=as_text(name),
            x=[point.x for point in points],
            y=[point.value for point in points],
            error_y=_whiskers(points),
            mode="lines+markers",
            hovertemplate="%{x}: %{y:,.4~r}",
        )
        for name, points in series.items()
    ]
    figure = styled(traces, x_title, y_title, height=380).update_layout(showlegend=True)
    doublings = [2**power for power in range(25)]
    return figure.update_xaxes(type="log", tickvals=doublings, tickformat="d").update_yaxes(
        rangemode="tozero"
    )


def result_label(result: Result) -> str:
    return f"{result.kernel} ({result.label})" if result.label else result.kernel


def result_bar(result: Result, colour: str | None = None) -> Bar:
    """Our kernels take their API's colour, and others' have a third."""
    figures = (result.gflops or 0, result.gflops_low or 0, result.gflops_high or 0)
    return Bar(
        result_label(result), *figures, colour or (_API_COLOURS[result.api] if result.ours else _RIVAL_COLOUR)
    )


def published(run: Run, op: Operation) -> list[Result]:
    """The run's published figures for one operation, fastest first."""
    found = [r for r in run.results if r.published and r.m == op.m and r.operation == op]
    return sorted(found, key=lambda result: -(result.gflops or 0))


def results_chart(run: Run, op: Operation) -> Any:
    bars, seen = [], Counter[str]()
    for bar in map(result_bar, published(run, op)[:_BARS_SHOWN]):
        seen[bar.label] += 1
        bars.append(replace(bar, label=f"{bar.label} #{seen[bar.label]}") if seen[bar.label] > 1 else bar)
    return bar_chart(bars)


def search_chart(run: Run, op: Operation) -> Any | None:
    """Each screening trial in turn, under the best so far. None if there were too few to show a search."""
    trials = [r for r in run.results if r.gflops and not r.final and r.m == op.m and r.operation == op]
    if len(trials) < 3:
        return None
    turns, speeds = list(range(1, len(trials) + 1)), [trial.gflops or 0 for trial in trials]
    dots = go.Scatter(
        name="Trial",
        x=turns,
        y=speeds,
        mode="markers",
        hovertext=[as_text(result_label(trial)) for trial in trials],
        hovertemplate="%{hovertext}: %{y:,.4~r} GFLOPS<extra></extra>",
    )
    best = list(accumulate(speeds, max))
    line = go.Scatter(
        name="Best so far", x=turns, y=best, mode="lines", line={"shape": "hv"}, hoverinfo="skip"
    )
    return styled([dots, line], "Trial", "GFLOPS").update_yaxes(rangemode="tozero")


def samples_chart(result: Result) -> Any:
    """A result's samples in the order they were taken, where drift and outliers show."""
    turns = list(range(1, len(result.samples_ms) + 1))
    hover = "%{y:,.4~r} ms<extra></extra>"
    trace = go.Scatter(x=turns, y=result.samples_ms, mode="lines+markers", hovertemplate=hover)
    return styled([trace], "Sample", "ms a product").update_yaxes(rangemode="tozero")


def pairs_chart(pairs: Sequence[tuple[str, Result, Result]], names: tuple[str, str]) -> Any:
    """Two runs' figures side by side, a pair of bars for each label."""
    pairs = pairs[:_BARS_SHOWN]
    sides = ([first for _, first, _ in pairs], [second for _, _, second in pairs])
    traces = [
        _bar_trace([result_bar(result, colour) for result in side], range(len(pairs)), as_text(name))
        for side, colour, name in zip(sides, COLOURS, names, strict=False)
    ]
    return _labelled(traces, [label for label, _, _ in pairs], "GFLOPS, with 95% interval")
