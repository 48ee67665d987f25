"""The offline report of many runs: a plot and a table for each product."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from webgemm.model import Operation, Result, Run
from webgemm.reports import charts
from webgemm.reports.devices import browser_name
from webgemm.reports.history.timeline import Change, Moment, timeline
from webgemm.reports.run.drawing import inlined_assets
from webgemm.reports.run.standings import grouped
from webgemm.reports.run.summary import setting_text
from webgemm.reports.tables import Table
from webgemm.reports.templates import html_templates
from webgemm.reports.wording import api_name, assignments, kernel_name, operation_name, speed

_TEMPLATES = html_templates()

Figure = tuple[Moment, Result]


def _when(moment: Moment) -> str:
    return f"{moment.begun:%Y-%m-%d %H:%M}" if moment.begun else ""


def _ticks(moments: Sequence[Moment]) -> dict[float, str]:
    """Runs are spaced evenly, since commits come in bursts."""
    one_day = len({moment.begun and moment.begun.date() for moment in moments}) == 1
    form = "%H:%M" if one_day else "%m-%d"
    return {m.number: f"#{m.number} {m.begun.strftime(form) if m.begun else ''}".strip() for m in moments}


def _kinds(changes: Iterable[Change], op: Operation) -> str:
    return ", ".join(dict.fromkeys(change.kind for change in changes if change.operation in (None, op)))


def _point(moment: Moment, result: Result) -> charts.Point:
    about = [
        f"{kernel_name(result)}, run {moment.number}",
        _when(moment),
        assignments(moment.run.labels or {}),
    ]
    interval = result.gflops_low or 0, result.gflops_high or 0
    return charts.Point(moment.number, result.gflops or 0, interval, " · ".join(filter(None, about)))


def _plot(op: Operation, figures: Sequence[Figure], moments: Sequence[Moment]) -> Markup:
    lines = grouped(figures, lambda figure: f"{kernel_name(figure[1])} on {api_name(figure[1].api)}")
    series = [charts.Series(name, [_point(*figure) for figure in line]) for name, line in lines.items()]
    rules = [charts.Rule("x", m.number - 0.5, kinds) for m in moments if (kinds := _kinds(m.changes, op))]
    across = charts.Axis("Run, and when it began in UTC", ticks=_ticks(moments))
    return charts.plot("GFLOPS, with 95% intervals", series, across, rules=rules)


def _figures(op: Operation, figures: Sequence[Figure]) -> Table:
    rows = [
        [
            *(str(moment.number), kernel_name(result), speed(result).value, speed(result).interval),
            *(_kinds(moment.changes, op), setting_text(result)),
        ]
        for moment, result in figures
    ]
    columns = ("Run", "Kernel", "GFLOPS", "95% interval", "Changed", "Setting")
    return Table(operation_name(op), columns, rows, columns[2:4]).without_empty_columns()


def _troubles(moment: Moment) -> list[str]:
    run = moment.run
    wrong = dict.fromkeys(result.kernel for result in run.results if result.ours and result.status == "wrong")
    return [
        *(f"{kernel} gave a wrong answer" for kernel in wrong),
        *["stopped before its end"] * bool(run.unfinished),
        *["no published figure"] * (not moment.figures),
    ]


def _runs(moments: Sequence[Moment]) -> Table:
    rows = [
        [
            *(str(moment.number), _when(moment), assignments(moment.run.labels or {})),
            browser_name(moment.run.environment),
            "; ".join(dict.fromkeys(f"{change.kind}: {change.text}" for change in moment.changes)),
            "; ".join(_troubles(moment)),
        ]
        for moment in moments
    ]
    columns = ("Run", "Begun, UTC", "Labels", "Browser", "Changed", "Note")
    return Table("Runs", columns, rows).without_empty_columns()


def history_report(runs: Sequence[Run]) -> str:
    """One HTML file, which needs no network."""
    moments = timeline(runs)
    figures = [(moment, result) for moment in moments for result in moment.figures]
    products = [
        (_plot(op, its, moments), _figures(op, its))
        for op, its in grouped(figures, lambda figure: figure[1].asked_operation).items()
    ]
    return _TEMPLATES.get_template("history/view.html").render(
        assets=inlined_assets([]), moments=moments, products=products, runs=_runs(moments)
    )
