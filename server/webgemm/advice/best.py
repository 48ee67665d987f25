"""Recommends a kernel setting for a GPU, from the nearest evidence that the crowd has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import sqlalchemy as sa

from webgemm.advice.defaults import default_settings
from webgemm.advice.evidence import Contender, distance, fault_counts, is_suspect, rank_settings
from webgemm.errors import InputError
from webgemm.gpus import Identity, backend_family, identify_device
from webgemm.kernels import Kernel, kernels
from webgemm.kernels.address import shader_url
from webgemm.kernels.declaration import Setting
from webgemm.model import Environment, Operation, Params
from webgemm.store import Store
from webgemm.store.derive import operation_of
from webgemm.store.schema import OPERATION_COLUMNS, summaries
from webgemm.store.settings import read_setting, setting_key
from webgemm.store.summaries import QUORUM, settings_of

Match = Literal["model", "architecture", "vendor", "default"]

_OPERATIONS_TRIED = 4
DEVICES_ASKED = 30
_OPERATIONS_WEIGHED = 2000
_OPERATION_COLUMNS = [summaries.c[name] for name in OPERATION_COLUMNS]
_COMMONEST_OPERATIONS = (
    sa.select(*_OPERATION_COLUMNS)
    .group_by(*_OPERATION_COLUMNS)
    .order_by(sa.func.sum(summaries.c.runs).desc())
    .limit(_OPERATIONS_WEIGHED)
)


@dataclass(frozen=True)
class Caller:
    """Who is asking: a device, and what it can run."""

    environment: Environment
    api: str
    identity: Identity

    @staticmethod
    def of(environment: Environment, api: str = "webgpu", backend: str | None = None) -> "Caller":
        identity = identify_device(environment, api)
        if backend == "opengl" and api == "webgpu":
            backend = "vulkan"
        return Caller(environment, api, replace(identity, backend=backend or identity.backend))

    def can_run(self, kernel: Kernel, params: Params, op: Operation, *, ran_here: bool = False) -> bool:
        """`ran_here` vouches for what a query cannot state, such as the size of a subgroup."""
        obstacle = kernel.obstacle(params, op, self.environment)
        if obstacle and ran_here:
            return obstacle == kernel.blueprint(Setting(**params), op).device_obstacle(self.environment)
        return obstacle is None


@dataclass(frozen=True)
class Evidence:
    operation: Operation
    """What was measured, which may be only near to what was asked."""
    median_gflops: float
    gpus: list[str]
    backends: list[str]
    flagged: bool


@dataclass(frozen=True)
class Recommendation:
    kernel: str
    params: Params
    match: Match
    runs: int
    thin: bool
    api: str
    kernel_version: int
    features: list[str]
    limits: dict[str, int]
    shader_url: str
    evidence: Evidence | None


def scopes(identity: Identity) -> Iterator[tuple[Match, dict[str, Any]]]:
    """Ever wider groups of devices. Software is never grouped with hardware."""
    if not identity.masked:
        yield "model", {"gpu": identity.slug}
    if identity.vendor not in ("unknown", "other"):
        vendor = {"vendor": identity.vendor, "software": identity.software}
        if identity.architecture:
            yield "architecture", {**vendor, "architecture": identity.architecture}
        yield "vendor", vendor


def _nearest_rows(store: Store, caller: Caller, op: Operation) -> Iterator[tuple[Match, Sequence[Any]]]:
    """Summary rows of one operation at a time: by scope, then the caller's back end, then nearness."""
    backend = backend_family(caller.identity.backend)
    experimental = _has_features(caller)
    for match, scope in scopes(caller.identity):
        scope = {**scope, "api": caller.api, "precision": op.precision}
        store.refresh(
            **{name: scope[name] for name in ("gpu", "vendor", "api", "precision") if name in scope}
        )
        if not experimental:
            scope["flagged"] = False
        for narrowed in ([{**scope, "backend": backend}] if backend else []) + [scope]:
            measured = store.rows(_COMMONEST_OPERATIONS.filter_by(**narrowed))
            nearest = sorted(
                measured, key=lambda row: (distance(op, operation_of(row)), -row.m * row.n * row.k, *row)
            )
            for near in nearest[:_OPERATIONS_TRIED]:
                query = sa.select(summaries).filter_by(**narrowed | near._asdict())
                query = query.order_by(summaries.c.runs.desc(), summaries.c.cell).limit(DEVICES_ASKED)
                yield match, store.rows(query)


def _has_features(caller: Caller) -> bool:
    device = caller.environment.device(caller.api)
    return bool(device and device.features)


def _evidence_for(contender: Contender) -> Evidence:
    return Evidence(
        operation=operation_of(contender.support[0][0]),
        median_gflops=contender.gflops,
        gpus=sorted(contender.gpus),
        backends=sorted({row.backend for row, _ in contender.support} - {""}),
        flagged=contender.flagged,
    )


def _recommendation(
    kernel: Kernel, params: Params, op: Operation, match: Match, contender: Contender | None = None
) -> Recommendation:
    blueprint = kernel.blueprint(Setting(**params), op)
    runs = contender.runs if contender else 0
    return Recommendation(
        kernel=kernel.name,
        params=params,
        match=match,
        runs=runs,
        thin=runs < QUORUM,
        api=kernel.api,
        kernel_version=kernel.version,
        features=blueprint.required_features(op),
        limits=blueprint.required_limits(op),
        shader_url=shader_url(kernel.name, params, op),
        evidence=_evidence_for(contender) if contender else None,
    )


def _ruled_out(contender: Contender, reports: Counter[str], own_gpu: str) -> bool:
    right_here = sum(summary.runs for row, summary in contender.support if row.gpu == own_gpu)
    return is_suspect(reports[own_gpu], right_here) or is_suspect(reports.total(), contender.runs)


def _recommendations(store: Store, caller: Caller, op: Operation) -> Iterator[Recommendation]:
    """Every setting that the crowd can vouch for, best first. A setting may come more than once."""
    gpu = caller.identity.slug
    for match, rows in _nearest_rows(store, caller, op):
        wrong = fault_counts(store, [gpu, *(row.gpu for row in rows)])
        for contender in rank_settings(rows):
            kernel, params = read_setting(contender.setting)
            if _ruled_out(contender, wrong.get(contender.setting, Counter()), gpu):
                continue
            if caller.can_run(kernel, params, op, ran_here=match == "model"):
                yield _recommendation(kernel, params, op, match, contender)


def recommend(store: Store, caller: Caller, op: Operation) -> Recommendation:
    if found := next(_recommendations(store, caller, op), None):
        return found
    wrong = fault_counts(store, [caller.identity.slug])
    obstacle = None
    for kernel, params in default_settings(caller.api, op):
        if setting_key(kernel, params) not in wrong:
            if caller.can_run(kernel, params, op):
                return _recommendation(kernel, params, op, "default")
            obstacle = obstacle or kernel.obstacle(params, op, caller.environment)
    raise InputError(
        f"no {caller.api} kernel can run {op} on this device: {obstacle or 'none is known to work'}"
    )


def starting_points(
    store: Store, caller: Caller, op: Operation, count: int = 3
) -> list[tuple[Kernel, Params]]:
    """Settings for the tuner to try first.

    The best lone claim on this model comes too. It costs one trial, and that is how it gets confirmed.
    """
    distinct: dict[str | None, tuple[Kernel, Params]] = {}
    for found in islice(_recommendations(store, caller, op), 4 * count):
        kernel = kernels()[found.kernel]
        if kernel.role != "baseline" and caller.can_run(kernel, found.params, op):
            distinct.setdefault(setting_key(kernel, found.params), (kernel, found.params))
        if len(distinct) == count:
            break
    match, rows = next(_nearest_rows(store, caller, op), (None, []))
    if match == "model":
        wrong = fault_counts(store, [caller.identity.slug])
        claims = [
            s.setting for s in settings_of(rows[0]) if s.runs and not s.believed and s.setting not in wrong
        ]
        runnable = (key for key in claims if caller.can_run(*read_setting(key), op))
        distinct |= {key: read_setting(key) for key in islice(runnable, 1)}
    return list(distinct.values())
