"""The ladder's bars and the curves of `sizes`, as HTML and SVG with no script.

The benchmark page, a stored run's page and the offline report all show this one fragment.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from urllib.parse import quote

from markupsafe import Markup

from webgemm.kernels import kernels
from webgemm.kernels.address import shader_url
from webgemm.model import Result, Run, Shape
from webgemm.model.program import source_of
from webgemm.reports.ladder import rows as ladder
from webgemm.reports.profile.charts import linear_axis
from webgemm.reports.templates import html_templates
from webgemm.resources import STATIC

_TEMPLATES = html_templates(percent=lambda share: f"{100 * share:.2f}%")

# On a phone, labels closer than this share of the axis would touch.
_LABEL_GAP = 0.15


@dataclass(frozen=True)
class Axes:
    """Size on a logarithmic scale, and GFLOPS from zero. Positions are shares of the plot, from top left."""

    shapes: list[Shape]
    fastest: float

    @cached_property
    def grid(self) -> Sequence[float]:
        return linear_axis([self.fastest]).ticks

    @property
    def labelled(self) -> list[Shape]:
        kept = self.shapes[:1]
        for shape in self.shapes[1:]:
            if self.x(shape) - self.x(kept[-1]) >= _LABEL_GAP:
                kept.append(shape)
        return kept

    def x(self, shape: Shape) -> float:
        least, most = self.shapes[0].flops, self.shapes[-1].flops
        return math.log(shape.flops / least) / math.log(most / least) if most > least else 0.5

    def y(self, gflops: float) -> float:
        return 1 - gflops / self.grid[-1]


def _shader_link(result: Result, *, offline: bool) -> str | None:
    kernel = kernels().get(result.kernel)
    if not (kernel and kernel.contains(result.params) and result.precision in kernel.precisions):
        return None
    if str(result.kernel_version) != str(kernel.version):
        return None
    params = kernel.resolve(result.params)
    if offline:
        return "data:text/plain;charset=utf-8," + quote(source_of(kernel.render(params, result.operation)))
    return shader_url(kernel.name, params, result.operation)


def ladder_view(run: Run, *, offline: bool = False) -> Markup | None:
    """None unless the run is of plan `ladder` or `sizes`. Offline, it carries its styles and shaders."""
    tables, curves = ladder.ladders(run), ladder.curves(run)
    if not (tables or curves):
        return None
    grid = ladder.by_size(curves)
    fastest = max((result.gflops_high or 0 for curve in curves.values() for result in curve), default=0)
    html = _TEMPLATES.get_template("ladder/view.html").render(
        ladder=ladder,
        tables=tables,
        curves=curves,
        grid=grid,
        axes=Axes(list(grid), fastest),
        shader_link=partial(_shader_link, offline=offline),
        styles=Markup((STATIC / "ladder" / "ladder.css").read_text(encoding="utf-8")) if offline else None,
    )
    return Markup(html)
