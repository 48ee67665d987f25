"""Ranks GPUs by the median of their runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import sqlalchemy as sa

from webgemm.crowd.figures import FIGURE_COLUMNS, SELF_REPORTED, Figure, figure_of
from webgemm.gpus.identity import slugify
from webgemm.model import Precision, Shape
from webgemm.store import Store
from webgemm.store.schema import PLAIN, summaries

_SHAPES_OFFERED = 24

_ORDINARY = ~summaries.c.flagged & ~summaries.c.software
_SECTIONS = {
    "rows": _ORDINARY & (summaries.c.model != ""),
    "masked": _ORDINARY & (summaries.c.model == ""),
    "flagged": summaries.c.flagged & ~summaries.c.software,
    "software": summaries.c.software,
}


@dataclass(frozen=True)
class Filters:
    api: str = "webgpu"
    precision: Precision = "f32"
    backend: str | None = None
    shape: Shape | None = None
    """With none, each GPU stands at the size that it was measured at most."""
    search: str = ""
    limit: int = 100
    offset: int = 0


@dataclass(frozen=True)
class Leaderboard:
    """Only `rows` is the ranking. What cannot be compared with it is listed apart."""

    rows: list[Figure]
    masked: list[Figure]
    flagged: list[Figure]
    software: list[Figure]
    more: bool
    note: str = SELF_REPORTED


def first_with_runs(
    store: Store, apis: Sequence[str], precisions: Sequence[Precision]
) -> tuple[str, Precision]:
    """So that a young database does not open on an empty board."""
    for api, precision in product(apis, precisions):
        store.refresh(api=api, precision=precision)
        if store.rows(sa.select(summaries.c.cell).filter_by(api=api, precision=precision).limit(1)):
            return api, precision
    return apis[0], precisions[0]


def leaderboard(store: Store, filters: Filters) -> Leaderboard:
    store.refresh(api=filters.api, precision=filters.precision)
    query = sa.select(*FIGURE_COLUMNS).filter_by(api=filters.api, precision=filters.precision)
    if filters.shape:
        query = query.filter_by(**filters.shape.model_dump(), variant=PLAIN)
    else:
        query = query.filter_by(headline=True)
    if filters.backend:
        query = query.filter_by(backend=filters.backend)
    for word in filter(None, slugify(filters.search).split("-")):
        query = query.where(
            sa.func.replace(summaries.c.gpu + summaries.c.architecture, "-", "").contains(word)
        )
    query = query.order_by(summaries.c.median.desc(), summaries.c.cell)
    query = query.offset(filters.offset).limit(filters.limit + 1)

    found = {name: store.rows(query.where(section)) for name, section in _SECTIONS.items()}
    figures = {name: [figure_of(row) for row in rows[: filters.limit]] for name, rows in found.items()}
    more = any(len(rows) > filters.limit for rows in found.values())
    return Leaderboard(figures["rows"], figures["masked"], figures["flagged"], figures["software"], more)


def common_shapes(store: Store, api: str, precision: Precision) -> list[Shape]:
    """The shapes that most devices were measured at, smallest first."""
    sizes = (summaries.c.m, summaries.c.n, summaries.c.k)
    query = sa.select(*sizes).filter_by(api=api, precision=precision).group_by(*sizes)
    rows = store.rows(query.order_by(sa.func.count().desc(), *sizes).limit(_SHAPES_OFFERED))
    return sorted((Shape(**row._asdict()) for row in rows), key=lambda shape: shape.flops)
