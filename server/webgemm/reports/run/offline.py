"""A run as one HTML file, which holds its charts and their script and so needs no network."""

from plotly.offline import get_plotlyjs

from webgemm.kernels import kernels
from webgemm.model import Operation, Result, Run
from webgemm.model.program import shader_hash, source_of
from webgemm.reports.charts import results_chart, samples_chart, search_chart
from webgemm.reports.devices import device_lines
from webgemm.reports.ladder.view import ladder_view
from webgemm.reports.profile.views import card_html
from webgemm.reports.run.summary import closing_tables, figure_tables
from webgemm.reports.templates import html_templates

_TEMPLATES = html_templates()


def _shader(winner: Result) -> str | None:
    """The winner's source, if this version still renders the very shader that was timed."""
    kernel = kernels().get(winner.kernel)
    if not (kernel and kernel.contains(winner.params) and winner.precision in kernel.precisions):
        return None
    program = kernel.render(kernel.resolve(winner.params), winner.operation)
    return source_of(program) if shader_hash(program) == winner.shader_hash else None


def _charts(run: Run, op: Operation) -> dict[str, str]:
    drawn = {"Published figures": results_chart(run, op), "The search, trial by trial": search_chart(run, op)}
    if winner := run.winner(op):
        drawn["The winner's samples, in the order taken"] = samples_chart(winner)
    return {caption: chart.to_json() for caption, chart in drawn.items() if chart is not None}


def offline_report(run: Run) -> str:
    figures = figure_tables(run)
    shown = run.operations() if figures else []
    winners = [winner for op in run.operations() if (winner := run.winner(op))]
    return _TEMPLATES.get_template("run/offline.html").render(
        run=run,
        created=run.created,
        headline=max(winners, key=lambda winner: winner.gflops or 0, default=None),
        devices=device_lines(run.environment),
        ladder=ladder_view(run, offline=True),
        figures=figures,
        card=card_html(run, standalone=True),
        closing=closing_tables(run),
        charts={str(op): _charts(run, op) for op in shown},
        shaders={str(winner.operation): _shader(winner) for winner in winners if winner.operation in shown},
        plotly=get_plotlyjs() if shown else "",
    )
