"""Finds the stored GPUs whose measured ceilings are nearest to those of a GPU whose name is masked."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from webgemm.advice.best import starting_points
from webgemm.advice.caller import Caller
from webgemm.gpus import Identity
from webgemm.kernels import Kernel
from webgemm.model import Environment, Operation, Params, Probe
from webgemm.store import Store
from webgemm.store.derive import APIS, identity_of
from webgemm.store.schema import devices, probes, summaries

TRAITS = ("fma-peak", "memory-bandwidth")
"""The probes that every quick run has."""

_NEAREST = 3
_FARTHEST = 2.0
"""In doublings. A GPU further off than this is no guide."""
_RECENT_READINGS = 20_000


def _distance(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    return math.hypot(*(math.log2(first[name]) - math.log2(second[name]) for name in TRAITS))


def nearest_gpus(store: Store, caller: Caller, traits: Mapping[str, float]) -> list[Identity]:
    """Named GPUs that have results, nearest first. Of the caller's own vendor, where it gives one."""
    described = [
        devices.c[name] for name in ("gpu", "vendor", "model", "architecture", "backend", "software")
    ]
    with_results = sa.select(summaries.c.gpu).where(summaries.c.api == caller.api)
    query = (
        sa.select(*described, probes.c.name, probes.c.value)
        .join(probes, (probes.c.run == devices.c.run) & (probes.c.api == devices.c.api))
        .where(probes.c.name.in_(TRAITS), probes.c.params == "{}", probes.c.value > 0)
        .where(devices.c.model != "", devices.c.software == caller.identity.software)
        .where(devices.c.gpu.in_(with_results))
        .order_by(probes.c.run.desc())
        .limit(_RECENT_READINGS)
    )
    scope = {} if caller.identity.vendor in ("unknown", "other") else {"vendor": caller.identity.vendor}
    store.refresh(api=caller.api, **scope)
    latest: dict[str, Any] = {}
    readings: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in store.rows(query.where(*(devices.c[name] == value for name, value in scope.items()))):
        latest.setdefault(row.gpu, row)
        readings[row.gpu][row.name].append(row.value)
    distances = sorted(
        (_distance(traits, {name: statistics.median_low(values) for name, values in own.items()}), gpu)
        for gpu, own in readings.items()
        if len(own) == len(TRAITS)
    )
    return [identity_of(latest[gpu]) for distance, gpu in distances[:_NEAREST] if distance <= _FARTHEST]


def _posing_as(caller: Caller, gpu: Identity) -> Caller:
    return replace(caller, identity=replace(gpu, backend=caller.identity.backend))


def lookalike_starts(
    store: Store, environment: Environment, measured: Sequence[Probe], operations: Sequence[Operation]
) -> list[tuple[Kernel, Params]]:
    """The best settings of the nearest GPUs, nearest first. Nothing for a GPU with a name."""
    traits = {
        p.name: p.value for p in measured if p.name in TRAITS and not p.params and p.value and p.value > 0
    }
    callers = [Caller.of(environment, api) for api in APIS if environment.device(api)]
    if len(traits) < len(TRAITS):
        return []
    return [
        start
        for caller in callers
        if caller.identity.masked
        for gpu in nearest_gpus(store, caller, traits)
        for op in operations
        for start in starting_points(store, _posing_as(caller, gpu), op, count=1)
    ]
