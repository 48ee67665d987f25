"""The ticks of the ladder's plot."""

from types import SimpleNamespace

from webgemm.reports.charts import Axis


def linear_axis(values: list[float]) -> SimpleNamespace:
    return SimpleNamespace(ticks=Axis().round_values(0, max(values)))
