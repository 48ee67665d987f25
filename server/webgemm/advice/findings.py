"""What a group of devices found on one operation, read from the store nearest first."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from webgemm.advice.caller import Caller, Match, scopes
from webgemm.advice.evidence import Contender, is_suspect, rank_settings
from webgemm.advice.likeness import comparable, distance
from webgemm.gpus import backend_family
from webgemm.kernels.families.tiled_cost import FITTED_CORES
from webgemm.model import Operation
from webgemm.store import Store
from webgemm.store.derive import operation_of
from webgemm.store.schema import OPERATION_COLUMNS, summaries
from webgemm.store.settings import read_setting
from webgemm.store.summaries import QUORUM, settings_of

OPERATIONS_TRIED = 4
DEVICES_ASKED = 30
FINDING_COLUMNS = (*OPERATION_COLUMNS, "outdated")

_OPERATIONS_WEIGHED = 2000
_COLUMNS = [summaries.c[name] for name in FINDING_COLUMNS]
_COMMONEST_OPERATIONS = (
    sa.select(
        *_COLUMNS,
        sa.func.max(summaries.c.runs).label("runs"),
        sa.func.max(summaries.c.median).label("median"),
        sa.func.count().label("devices"),
    )
    .group_by(*_COLUMNS)
    .order_by(sa.func.sum(summaries.c.runs).desc())
    .limit(_OPERATIONS_WEIGHED)
)

# Caches and clocks can make a product this much slower than its neighbours imply.
_SLACK = 0.6
_NEIGHBOURS_ASKED = 200

_GFLOPS_A_CORE = 390
_NEARLY = 0.08
# A product that is smaller, or over sooner, says little of a GPU's size.
_LEAST_SIZE, _LEAST_NANOSECONDS = 256, 100_000
_FLOPS = 2 * sa.cast(summaries.c.m, sa.Double) * summaries.c.n * summaries.c.k
PEAKS = (
    sa.select(summaries.c.gpu, sa.func.max(summaries.c.median).label("gflops"))
    .filter_by(api="webgpu", precision="f32", flagged=False)
    .where(
        *(summaries.c[size] >= _LEAST_SIZE for size in "mnk"),
        summaries.c.median * _LEAST_NANOSECONDS <= _FLOPS,
    )
    .group_by(summaries.c.gpu)
)


def cores_for(peaks: Sequence[float]) -> int:
    """How many of the fitted GPU's cores would be as fast as the typical one of these GPUs."""
    cores = max(1, round(statistics.median_low(peaks) / _GFLOPS_A_CORE))
    return FITTED_CORES if abs(cores / FITTED_CORES - 1) <= _NEARLY else cores


def trust(own: Any, others: Sequence[Any]) -> float:
    """Below 1 where one GPU's best on a product is so far under its other figures that no good kernel ran.

    A smaller product takes no longer than a larger one, and a larger one runs at no lower a rate.
    """
    op, reachable = operation_of(own), own.median
    for other in others[:_NEIGHBOURS_ASKED]:
        as_solid = other.runs >= QUORUM or own.runs < QUORUM
        if as_solid and other.variant == own.variant and comparable(op, operation_of(other)):
            smaller = math.prod(min(1, getattr(own, size) / getattr(other, size)) for size in "mnk")
            reachable = max(reachable, _SLACK * other.median * smaller)
    return float(own.median / reachable)


def worth_advising(rows: Sequence[Any]) -> list[Contender]:
    """The rows' settings, best first. A baseline stays only if it won against a tuned kernel."""
    ranked = rank_settings(rows)
    contested = any(read_setting(s.setting)[0].role == "contender" for row in rows for s in settings_of(row))
    return [
        contender
        for contender in ranked
        if read_setting(contender.setting)[0].role != "baseline" or (contested and contender is ranked[0])
    ]


def ruled_out(contender: Contender, reports: Counter[str], own_gpu: str) -> bool:
    right_here = sum(summary.runs for row, summary in contender.support if row.gpu == own_gpu)
    return is_suspect(reports[own_gpu], right_here) or is_suspect(reports.total(), contender.runs)


@dataclass(frozen=True)
class Finding:
    """One operation, as measured by a group. Its rows are read only if they are needed."""

    store: Store
    scope: Mapping[str, Any]
    cell: Any
    distance: float
    trust: float

    @property
    def operation(self) -> Operation:
        return operation_of(self.cell)

    @cached_property
    def key(self) -> tuple[Any, ...]:
        return tuple(getattr(self.cell, name) for name in FINDING_COLUMNS)

    @cached_property
    def rows(self) -> Sequence[Any]:
        cell = dict(zip(FINDING_COLUMNS, self.key, strict=True))
        query = sa.select(summaries).filter_by(**{**self.scope, **cell})
        return self.store.rows(query.order_by(summaries.c.runs.desc(), summaries.c.cell).limit(DEVICES_ASKED))

    @cached_property
    def contenders(self) -> list[Contender]:
        return worth_advising(self.rows)


@dataclass(frozen=True)
class Source:
    """The runs of one group of devices, on the caller's back end or on any."""

    store: Store
    match: Match
    scope: Mapping[str, Any]
    op: Operation

    @cached_property
    def findings(self) -> list[Finding]:
        """Nearest first."""
        narrow = {
            name: self.scope[name] for name in ("gpu", "vendor", "api", "precision") if name in self.scope
        }
        self.store.refresh(**narrow)
        cells = self.store.rows(_COMMONEST_OPERATIONS.filter_by(**self.scope))
        cells = [cell for cell in cells if comparable(self.op, operation_of(cell))]

        def away(cell: Any) -> float:
            return distance(self.op, operation_of(cell), cell.outdated)

        nearest = sorted(cells, key=lambda c: (round(away(c), 6), -c.m * c.n * c.k, *c))[:OPERATIONS_TRIED]
        return [
            Finding(
                self.store, self.scope, cell, away(cell), trust(cell, cells) if self.match == "model" else 1
            )
            for cell in nearest
        ]


def sources(
    store: Store, caller: Caller, op: Operation, groups: Sequence[tuple[Match, dict[str, Any]]] = ()
) -> Iterator[Source]:
    """By default the caller's model, architecture and vendor; within each, its own back end first."""
    backend = backend_family(caller.identity.backend)
    for match, scope in groups or scopes(caller.identity):
        scope = {**scope, "api": caller.api, "precision": op.precision}
        if not caller.has_features:
            scope["flagged"] = False
        for narrowed in ([{**scope, "backend": backend}] if backend else []) + [scope]:
            yield Source(store, match, narrowed, op)


def measured_cores(store: Store, caller: Caller) -> tuple[Match, int] | None:
    """The size of the caller's GPU, from the narrowest group that has timed a large product."""
    for match, scope in scopes(caller.identity):
        store.refresh(api="webgpu", precision="f32", **{n: scope[n] for n in ("gpu", "vendor") if n in scope})
        if peaks := store.rows(PEAKS.filter_by(**scope)):
            return match, cores_for([row.gflops for row in peaks])
    return None
