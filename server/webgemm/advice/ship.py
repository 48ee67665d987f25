"""Answers "which one kernel should I ship to these GPUs?" from the settings that they all timed."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from webgemm.advice.evidence import distance, fault_counts, is_suspect
from webgemm.crowd.figures import FIGURE_COLUMNS, Figure, figure_of
from webgemm.gpus import identify
from webgemm.kernels.address import shader_url
from webgemm.kernels.families.tiled_starts import PANEL
from webgemm.model import Environment, Operation, Params
from webgemm.store import Store
from webgemm.store.derive import operation_of
from webgemm.store.schema import summaries
from webgemm.store.settings import preset_name, read_setting
from webgemm.store.summaries import settings_of, shares_of

MAX_GPUS = 100

_OPTIONS_GIVEN = 5
_OPERATIONS_TRIED = 4


@dataclass(frozen=True)
class Option:
    kernel: str
    params: Params
    preset: str | None
    mean_share: float
    worst_share: float
    worst_gpu: str
    shares: dict[str, float]
    """By GPU, this setting's speed over that GPU's best."""
    untimed: list[str]
    """GPUs with data that never timed this setting, and so are in neither share."""
    shader_url: str


@dataclass(frozen=True)
class Shipment:
    choice: Option | None
    alternatives: list[Option]
    gpus: list[Figure]
    unmeasured: list[str]
    """GPUs that were asked about and have no data."""


def commonest_gpus(store: Store, api: str, precision: str, count: int = MAX_GPUS) -> list[Figure]:
    """Named hardware, by how many runs it has."""
    store.refresh(api=api, precision=precision)
    query = sa.select(*FIGURE_COLUMNS).filter_by(
        headline=True, api=api, precision=precision, software=False, flagged=False
    )
    rows = store.rows(query.where(summaries.c.model != "").order_by(summaries.c.runs.desc(), summaries.c.gpu))
    first: dict[str, Any] = {}
    for row in rows:
        first.setdefault(row.gpu, row)
    return [figure_of(row) for row in list(first.values())[:count]]


def _has_panel(row: Any) -> bool:
    return any(preset_name(summary.setting) in PANEL for summary in settings_of(row))


def _row_for(store: Store, gpu: str, api: str, op: Operation, backend: str | None) -> Any:
    """The GPU's nearest summary, preferring one with the panel in it; None if it has no data."""
    query = sa.select(*FIGURE_COLUMNS).filter_by(gpu=gpu, api=api, precision=op.precision, flagged=False)
    cells = sorted(
        store.rows(query),
        key=lambda r: (backend not in (None, r.backend), distance(op, operation_of(r)), -r.runs, r.cell),
    )
    nearest = None
    for cell in cells[:_OPERATIONS_TRIED]:
        for row in store.rows(sa.select(summaries).filter_by(cell=cell.cell)):
            if _has_panel(row):
                return row
            nearest = nearest or row
    return nearest


def _option(setting: str, shares: dict[str, float], gpus: Sequence[str], op: Operation) -> Option:
    kernel, params = read_setting(setting)
    worst_gpu = min(shares, key=lambda gpu: shares[gpu])
    return Option(
        kernel=kernel.name,
        params=params,
        preset=preset_name(setting),
        mean_share=statistics.fmean(shares.values()),
        worst_share=shares[worst_gpu],
        worst_gpu=worst_gpu,
        shares=shares,
        untimed=[gpu for gpu in gpus if gpu not in shares],
        shader_url=shader_url(kernel.name, params, op),
    )


def which_to_ship(
    store: Store, asked: Sequence[str], api: str, op: Operation, environment: Environment, backend: str | None
) -> Shipment:
    """`asked` holds slugs, names or renderer strings; with none, the commonest GPUs stand in."""
    store.refresh(api=api, precision=op.precision)
    rows, unmeasured = {}, []
    for text in asked or [figure.gpu for figure in commonest_gpus(store, api, op.precision)]:
        slugs = [text] * text.isprintable() + [identify(text).slug]
        if row := next(filter(None, (_row_for(store, slug, api, op, backend) for slug in slugs)), None):
            rows[row.gpu] = row
        else:
            unmeasured.append(text)

    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for gpu, row in rows.items():
        for setting, share in shares_of(row).items():
            shares[setting][gpu] = share
    for setting, reports in fault_counts(store, rows).items():
        for gpu, count in reports.items():
            if is_suspect(count, sum(s.timed for s in settings_of(rows[gpu]) if s.setting == setting)):
                shares.pop(setting, None)
    for gpu, row in rows.items():
        for summary in settings_of(row):
            if summary.timed == summary.runs == 1 and not summary.believed:
                shares.get(summary.setting, {}).pop(gpu, None)

    # A GPU that never timed a setting counts as nothing for it, so that the widely timed come first.
    options: list[Option] = []
    for setting in sorted(filter(shares.get, shares), key=lambda s: _merit(s, shares[s]), reverse=True):
        kernel, params = read_setting(setting)
        if len(options) < _OPTIONS_GIVEN and kernel.obstacle(params, op, environment) is None:
            options.append(_option(setting, shares[setting], list(rows), op))
    return Shipment(
        next(iter(options), None), options[1:], [figure_of(row) for row in rows.values()], unmeasured
    )


def _merit(setting: str, shares: dict[str, float]) -> tuple[float, float, str]:
    return sum(shares.values()), min(shares.values()), setting
