"""What a group of devices found on one operation, read from the store nearest first."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa

from webgemm.advice.caller import Caller, Match, scopes
from webgemm.advice.evidence import Contender, is_suspect, rank_settings
from webgemm.advice.likeness import comparable, distance
from webgemm.advice.reader import Reader
from webgemm.gpus import backend_family
from webgemm.kernels import kernels
from webgemm.kernels.families.tiled_cost import FITTED_CORES
from webgemm.model import Operation
from webgemm.store.derive import operation_of
from webgemm.store.schema import OPERATION_COLUMNS, summaries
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
        sa.func.max(sa.cast(summaries.c.flagged, sa.Integer)).label("any_flagged"),
    )
    .group_by(*_COLUMNS)
    .order_by(sa.func.sum(summaries.c.runs).desc())
    .limit(_OPERATIONS_WEIGHED)
)
_COMMONEST_DEVICES = (
    sa.select(*(sa.cast(c, sa.Text).label(c.name) if c.name == "settings" else c for c in summaries.c))
    .order_by(summaries.c.runs.desc(), summaries.c.cell)
    .limit(DEVICES_ASKED)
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


def role_of(setting: str) -> str:
    return kernels()[setting.partition(" ")[0]].role


def _with_flagged(scope: Mapping[str, Any]) -> dict[str, Any]:
    """Read first even for a caller who has no features, since the search for an upgrade needs it anyway."""
    return {name: value for name, value in scope.items() if name != "flagged"}


def worth_advising(rows: Sequence[Any]) -> list[Contender]:
    """The rows' settings, best first. A baseline stays only if it won against a tuned kernel."""
    ranked = rank_settings(rows)
    contested = any(role_of(s.setting) == "contender" for row in rows for s in settings_of(row))
    return [
        contender
        for contender in ranked
        if role_of(contender.setting) != "baseline" or (contested and contender is ranked[0])
    ]


def _decoded(rows: Sequence[Any]) -> list[Any]:
    return [SimpleNamespace(**row._asdict() | {"settings": json.loads(row.settings)}) for row in rows]


@lru_cache(maxsize=256)
def _group_vote(rows: tuple[Any, ...]) -> list[Contender]:
    """Remembered by everything that the rows hold, so a summary that has changed is weighed afresh."""
    return worth_advising(_decoded(rows))


def ruled_out(contender: Contender, reports: Counter[str], own_gpu: str) -> bool:
    right_here = sum(summary.runs for row, summary in contender.support if row.gpu == own_gpu)
    return is_suspect(reports[own_gpu], right_here) or is_suspect(reports.total(), contender.runs)


@dataclass(frozen=True)
class Finding:
    """One operation, as measured by a group. Its rows are read only if they are needed."""

    reader: Reader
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
    def raw_rows(self) -> Sequence[Any]:
        """With their settings still as text."""
        cell = dict(zip(FINDING_COLUMNS, self.key, strict=True))
        rows = self.reader.summaries(_COMMONEST_DEVICES, {**_with_flagged(self.scope), **cell})
        if "flagged" not in self.scope or not any(row.flagged for row in rows):
            return rows
        if len(rows) < DEVICES_ASKED:
            return [row for row in rows if not row.flagged]
        return self.reader.summaries(_COMMONEST_DEVICES, {**self.scope, **cell})

    @cached_property
    def rows(self) -> Sequence[Any]:
        return _decoded(self.raw_rows)

    @cached_property
    def contenders(self) -> list[Contender]:
        # One model's rows are quick to weigh, and there are enough models to crowd out the groups.
        return worth_advising(self.rows) if "gpu" in self.scope else _group_vote(tuple(self.raw_rows))


@dataclass(frozen=True)
class Source:
    """The runs of one group of devices, on the caller's back end or on any."""

    reader: Reader
    match: Match
    scope: Mapping[str, Any]
    op: Operation

    @cached_property
    def findings(self) -> list[Finding]:
        """Nearest first."""
        narrow = {
            name: self.scope[name] for name in ("gpu", "vendor", "api", "precision") if name in self.scope
        }
        self.reader.refresh(**narrow)
        cells = self.reader.summaries(_COMMONEST_OPERATIONS, _with_flagged(self.scope))
        if len(cells) > _NEIGHBOURS_ASKED or any(cell.any_flagged for cell in cells):
            cells = self.reader.summaries(_COMMONEST_OPERATIONS, self.scope)
        cells = [cell for cell in cells if comparable(self.op, operation_of(cell))]

        def away(cell: Any) -> float:
            return distance(self.op, operation_of(cell), cell.outdated)

        nearest = sorted(cells, key=lambda c: (round(away(c), 6), -c.m * c.n * c.k, *c))[:OPERATIONS_TRIED]
        return [
            Finding(
                self.reader, self.scope, cell, away(cell), trust(cell, cells) if self.match == "model" else 1
            )
            for cell in nearest
        ]


def sources(
    reader: Reader, caller: Caller, op: Operation, groups: Sequence[tuple[Match, dict[str, Any]]] = ()
) -> Iterator[Source]:
    """By default the caller's model, architecture and vendor; within each, its own back end first."""
    backend = backend_family(caller.identity.backend)
    for match, scope in groups or scopes(caller.identity):
        scope = {**scope, "api": caller.api, "precision": op.precision}
        if not caller.has_features:
            scope["flagged"] = False
        for narrowed in ([{**scope, "backend": backend}] if backend else []) + [scope]:
            yield Source(reader, match, narrowed, op)


def measured_cores(reader: Reader, caller: Caller) -> tuple[Match, int] | None:
    """The size of the caller's GPU, from the narrowest group that has timed a large product."""
    for match, scope in scopes(caller.identity):
        reader.refresh(
            api="webgpu", precision="f32", **{n: scope[n] for n in ("gpu", "vendor") if n in scope}
        )
        if peaks := reader.summaries(PEAKS, scope):
            return match, cores_for([row.gflops for row in peaks])
    return None
