"""Every recommendation in one table, which static/crowd/lookup.js reads with no server."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import Any

import sqlalchemy as sa

from webgemm.advice.best import DEVICES_ASKED, Match, scopes
from webgemm.advice.defaults import default_settings
from webgemm.advice.evidence import FACTOR_DISTANCE, TRANSPOSE_DISTANCE, is_suspect, rank_settings
from webgemm.dumps.writing import LICENCE_URL
from webgemm.gpus.renderers import exported_rules
from webgemm.kernels.declaration import Setting
from webgemm.model import CORE_LIMITS, FLOAT_PRECISIONS, Environment, Operation, Precision, WebGpu
from webgemm.store import Store
from webgemm.store.derive import identity_of, operation_of
from webgemm.store.schema import OPERATION_COLUMNS, faults, summaries
from webgemm.store.settings import read_setting, setting_key

TABLE_FORMAT = 1

_PICKS_A_CELL = 3
_TYPICAL_SIZE = 1024
_SIZE_LIMITS = ("maxBufferSize", "maxStorageBufferBindingSize", "maxTextureDimension2D")
_CORE = Environment(webgpu=WebGpu(features=["shader-f16"]))


def _typical(precision: Precision, trans_a: bool = False, trans_b: bool = False) -> Operation:
    size = _TYPICAL_SIZE
    return Operation(m=size, n=size, k=size, precision=precision, trans_a=trans_a, trans_b=trans_b)


class _Settings:
    """Lists each setting once for each precision, with what it needs of a device."""

    def __init__(self) -> None:
        self.listed: list[dict[str, Any]] = []
        self.places: dict[tuple[str, Precision], int] = {}

    def place(self, setting: str, precision: Precision) -> int:
        if (setting, precision) not in self.places:
            self.places[setting, precision] = len(self.listed)
            kernel, params = read_setting(setting)
            limits = []
            for transposes in product((False, True), repeat=2):
                op = _typical(precision, *transposes)
                blueprint = kernel.blueprint(Setting(**params), op)
                limits.append(
                    {n: v for n, v in blueprint.required_limits(op).items() if n not in _SIZE_LIMITS}
                )
            self.listed.append(
                {
                    "kernel": kernel.name,
                    "kernel_version": kernel.version,
                    "params": params,
                    "features": blueprint.required_features(op),
                    "limits": limits,
                }
            )
        return self.places[setting, precision]


def _picks(
    rows: Sequence[Any], match: Match, wrong: dict[str, Counter[str]], settings: _Settings
) -> Iterator[tuple[int, int]]:
    """The best few settings with their runs, and then the best that core WebGPU can run."""
    rows = sorted(rows, key=lambda row: (-row.runs, row.cell))[:DEVICES_ASKED]
    op, gpus, given, portable = operation_of(rows[0]), {row.gpu for row in rows}, 0, False
    for contender in rank_settings(rows):
        if is_suspect(sum(wrong.get(contender.setting, {}).get(gpu, 0) for gpu in gpus), contender.runs):
            continue
        kernel, params = read_setting(contender.setting)
        if match != "model" and kernel.blueprint(Setting(**params), op).device_obstacle(_CORE):
            continue
        fits_core = kernel.obstacle(params, op, _CORE) is None
        if given < _PICKS_A_CELL or fits_core:
            yield settings.place(contender.setting, op.precision), contender.runs
            given, portable = given + 1, portable or fits_core
        if given >= _PICKS_A_CELL and portable:
            return


def _group_name(match: Match, scope: dict[str, Any]) -> str:
    return ":".join([match, *(str(value) for name, value in scope.items() if name != "software")])


def _cells(
    rows: Sequence[Any], wrong: dict[str, Counter[str]], settings: _Settings
) -> Iterator[tuple[str, Any]]:
    """What one vendor's devices found on one operation, for each group and back end."""
    groups: dict[tuple[Match, str], list[Any]] = defaultdict(list)
    for row in rows:
        for match, scope in scopes(identity_of(row)):
            groups[match, _group_name(match, scope)].append(row)
    operation = operation_of(rows[0]).model_dump(exclude_defaults=True) | {"precision": rows[0].precision}
    for (match, name), members in groups.items():
        for backend in sorted({row.backend for row in members} | {""}):
            on_it = [row for row in members if backend in ("", row.backend)]
            yield (
                name,
                {**operation, "backend": backend, "picks": list(_picks(on_it, match, wrong, settings))},
            )


def offline_table(store: Store) -> dict[str, Any]:
    """WebGPU on hardware, without the figures that needed browser flags."""
    store.refresh(api="webgpu")
    wrong: dict[str, Counter[str]] = defaultdict(Counter)
    reports = sa.select(faults.c.setting, faults.c.gpu, sa.func.count()).group_by(
        faults.c.setting, faults.c.gpu
    )
    for setting, gpu, count in store.rows(reports):
        wrong[setting][gpu] = count

    settings, groups = _Settings(), defaultdict(list)
    together = ["vendor", *OPERATION_COLUMNS]
    query = sa.select(summaries).filter_by(api="webgpu", software=False, flagged=False).order_by(*together)
    with store.database.read() as connection:
        rows = connection.execution_options(yield_per=500).execute(query)
        for _, members in groupby(rows, lambda row: [getattr(row, name) for name in together]):
            for name, cell in _cells(list(members), wrong, settings):
                groups[name].append(cell)

    defaults = {}
    for precision in FLOAT_PRECISIONS:
        op = _typical(precision)
        runnable = (s for s in default_settings("webgpu", op) if s[0].obstacle(s[1], op, _CORE) is None)
        keys = filter(None, (setting_key(*setting) for setting in runnable))
        defaults[precision] = [settings.place(key, precision) for key in dict.fromkeys(keys)]
    seen_wrong = defaultdict(list)
    for (setting, _), place in settings.places.items():
        for gpu in wrong.get(setting, ()):
            seen_wrong[gpu].append(place)
    return {
        "format": TABLE_FORMAT,
        "licence": LICENCE_URL,
        "rules": exported_rules() | {"transpose": TRANSPOSE_DISTANCE, "factor": FACTOR_DISTANCE},
        "core_limits": CORE_LIMITS,
        "settings": settings.listed,
        "defaults": defaults,
        "groups": groups,
        "wrong": seen_wrong,
    }
