"""The ranking's answers, in the one table that static/crowd/lookup.js reads, alone or inside a bundle."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import product
from typing import Any, get_args

import sqlalchemy as sa

from webgemm.advice.caller import UNKNOWN_GPU, Match, is_statable, scopes
from webgemm.advice.findings import Source
from webgemm.advice.likeness import UNLIKE, family_of
from webgemm.advice.ranking import Ranked, defaults, is_fitted, vouched
from webgemm.advice.reader import Reader
from webgemm.gpus import Identity
from webgemm.gpus.patterns import patterns_for
from webgemm.kernels.declaration import Setting
from webgemm.kernels.timing import CLASSES, class_of
from webgemm.model import CORE_LIMITS, Operation, Precision, Variant
from webgemm.model.operation import LARGEST_F16, precisions_for
from webgemm.model.variant import VARIANT_DEFAULTS, Weights
from webgemm.model.weights import COMMON_WEIGHTS
from webgemm.store import LICENCE_URL, Store
from webgemm.store.derive import identity_of
from webgemm.store.schema import devices, faults
from webgemm.store.settings import read_setting

TABLE_FORMAT = 2

Entry = dict[str, Any]
_BUFFER_LIMITS = ("maxBufferSize", "maxStorageBufferBindingSize")
_READING = {
    "plain": {"precision": "f32", **VARIANT_DEFAULTS},
    "unlike": UNLIKE,
    "core_limits": CORE_LIMITS,
    "largest_f16": LARGEST_F16,
}
_MOST_MEASURED_SHAPES = 256
_LAYERS = ((256, 256), (1024, 1024), (4096, 1024), (1024, 4096), (4096, 4096), (16384, 4096))
_SHAPES = (
    *((2**rows, n, k) for rows in range(13) for n, k in _LAYERS),
    *((m, n, 4096) for m in (1024, 4096) for n in (1, 2, 4, 16)),
    *((size, size, 16) for size in (1024, 4096)),
    *((size, size, size) for size in (64, 128, 512, 2048)),
)
_FEWER_SHAPES = [(m, size, size) for m in (1, 2, 4, 16, 64, 512) for size in (1024, 4096)]


@dataclass
class Group:
    """Devices that share runs, or defaults. A device belongs to every group whose facts it has."""

    name: str
    facts: dict[str, Any]
    gpu: Identity
    match: Match = "default"
    scope: Mapping[str, Any] = field(default_factory=dict)


def measured_groups(gpus: Collection[Identity]) -> list[Group]:
    """Narrowest first. A back end has a group of its own only beside another."""
    members: dict[tuple[Match, tuple[Any, ...]], list[Identity]] = defaultdict(list)
    for gpu in gpus:
        for match, scope in scopes(gpu):
            members[match, tuple(scope.items())].append(gpu)
    groups = []
    for (match, items), alike in sorted(
        members.items(), key=lambda x: (get_args(Match).index(x[0][0]), x[0])
    ):
        name = ":".join([match, *(str(value) for key, value in items if key != "software")])
        backends = {gpu.backend or "" for gpu in alike}
        for narrowed in [*({"backend": each} for each in sorted(backends) if each and len(backends) > 1), {}]:
            groups.append(Group(name, dict(items) | narrowed, alike[0], match, dict(items) | narrowed))
    return groups


def default_groups() -> list[Group]:
    vendors = [Group(f"vendor:{v}", {"vendor": v, "software": False}, Identity(v)) for v in CLASSES]
    return [
        *vendors,
        Group("software", {"software": True}, Identity(software=True)),
        Group("default", {}, Identity()),
    ]


def stored_gpus(store: Store) -> list[Identity]:
    columns = [column for column in devices.c if column.name not in ("run", "plan")]
    return list(
        map(
            identity_of, store.rows(sa.select(*columns).filter_by(api="webgpu").distinct().order_by(*columns))
        )
    )


def _past_core(setting: str, op: Operation) -> dict[str, int]:
    """On a device that can hold the tensors."""
    kernel, params = read_setting(setting)
    granted = CORE_LIMITS | {name: max(CORE_LIMITS[name], op.largest_tensor_bytes) for name in _BUFFER_LIMITS}
    needed = kernel.blueprint(Setting(**params), op).required_limits(op)
    return {name: size for name, size in needed.items() if size > granted[name]}


@cache
def _at_any_shape(setting: str, precision: Precision, weights: Weights) -> Entry:
    kernel, params = read_setting(setting)
    op = Operation(m=1024, n=1024, k=1024, precision=precision, weights=weights)
    layouts = (op.but(trans_a=a, trans_b=b and not op.quantised) for a, b in product((False, True), repeat=2))
    most = sorted(limit for each in layouts for limit in _past_core(setting, each).items())
    features = kernel.blueprint(Setting(**params), op).required_features(op)
    known = {"kernel": kernel.name, "kernel_version": kernel.version, "params": params, "features": features}
    return known | {"anywhere": dict(most), "unstated": not is_statable(kernel, params, op)}


@lru_cache(maxsize=2**15)
def needs(setting: str, op: Operation) -> Entry:
    """Its `limits` at this shape, and the most that it needs `anywhere`, scratch apart."""
    # No format needs more shared memory than q4_k.
    return _at_any_shape(setting, op.precision, "q4_k" if op.quantised else "dense") | {
        "limits": _past_core(setting, op)
    }


def _needs_no_less(later: Entry, earlier: Entry) -> bool:
    return (
        not earlier["unstated"]
        and {*earlier["features"]} <= {*later["features"]}
        and all(
            size <= later["limits"].get(n, 0) for n, size in (earlier["limits"] | earlier["anywhere"]).items()
        )
    )


def reachable(
    ranking: Iterable[Ranked], op: Operation, doubtful: Collection[str], least: int = 1
) -> Iterator[Ranked]:
    """The first few, and any other that some device would take. One that is `doubtful` may be passed over."""
    sure: list[Entry] = []
    kept = set[str]()
    for ranked in ranking:
        own = needs(ranked.setting, op)
        if ranked.setting not in kept and (
            len(kept) < least or not any(_needs_no_less(own, x) for x in sure)
        ):
            kept.add(ranked.setting)
            sure += [own] * (ranked.setting not in doubtful)
            yield ranked
        least_needs = {"features": ["shader-f16"] * (op.precision == "f16acc"), "limits": {}}
        if len(kept) >= least and any(_needs_no_less(least_needs, each) for each in sure):
            return


class Table:
    """Gathers answers. Each distinct setting, operation and list is written once, and named by its place."""

    def __init__(self, store: Store, describe: Callable[[Ranked, Operation], tuple[Entry, Entry]]) -> None:
        """`describe` gives what the table says of a setting, and of why it is advised."""
        store.refresh(api="webgpu")
        self.reader, self._describe = Reader(store), describe
        self.wrong: dict[str, set[str]] = defaultdict(set)
        for setting, gpu in store.rows(sa.select(faults.c.setting, faults.c.gpu).distinct()):
            self.wrong[setting].add(gpu)
        self._parts: dict[str, dict[str, tuple[int, Any]]] = defaultdict(dict)
        self._shapes: dict[Operation, int] = {}
        self._groups: list[Entry] = []

    def place(self, part: str, item: Any) -> int:
        known = self._parts[part]
        return known.setdefault(json.dumps(item), (len(known), item))[0]

    def shape(self, op: Operation) -> int:
        return self._shapes.setdefault(op, len(self._shapes))

    def listed(self, ranking: Iterable[Ranked], op: Operation, least: int = 1) -> int:
        picks = []
        for ranked in reachable(ranking, op, self.wrong, least):
            setting, reason = self._describe(ranked, op)
            wrong_on = (
                {"wrong_on": sorted(self.wrong[ranked.setting])} if ranked.setting in self.wrong else {}
            )
            picks.append([self.place("settings", setting | wrong_on), self.place("reasons", reason)])
        return self.place("lists", picks)

    def source_of(self, group: Group) -> Source:
        return Source(self.reader, group.match, group.scope, "webgpu")

    def add(self, group: Group, lists: Mapping[Operation, int]) -> None:
        cells = {self.shape(op): place for op, place in lists.items()}
        last = (
            group.scope
            and "backend" not in group.scope
            and is_fitted(self.source_of(group), group.gpu.vendor)
        )
        known = {"name": group.name, "facts": group.facts, "cells": self.place("cells", cells)}
        self._groups.append(known | {"measured": bool(group.scope), "last": bool(last)})

    def whole(self, gpus: Collection[Identity]) -> Entry:
        return {
            "format": TABLE_FORMAT,
            "patterns": patterns_for(gpus),
            "groups": self._groups,
            **{part: [item for _, item in items.values()] for part, items in self._parts.items()},
        }


@cache
def _grid() -> list[Operation]:
    variants = [Variant(trans_b=True), *(Variant(weights=name) for name in get_args(Weights))]
    return [
        Operation(m=m, n=n, k=k, precision=precision, **variant.variant)
        for variant in variants
        for m, n, k in (_SHAPES if variant.weights in COMMON_WEIGHTS else _FEWER_SHAPES)
        for precision in precisions_for(variant)
        if k % variant.depth_multiple == 0
    ]


def _described(ranked: Ranked, op: Operation) -> tuple[Entry, Entry]:
    runs = ranked.contender.runs if ranked.contender else 0
    return needs(ranked.setting, op), {"match": ranked.match, "runs": runs}


@lru_cache(maxsize=2**14)
def _defaults(vendor: str, software: bool, op: Operation) -> list[Ranked]:
    return list(reachable(_every_default(vendor, software, op), op, ()))


def _every_default(vendor: str, software: bool, op: Operation) -> Iterator[Ranked]:
    return defaults(replace(UNKNOWN_GPU, identity=Identity(vendor, software=software)), op)


def offline_table(store: Store) -> Entry:
    """Its shapes are a grid, and the products that were measured most."""
    table, gpus = Table(store, _described), stored_gpus(store)
    everyone = Source(table.reader, "default", {}, "webgpu")
    ops = {op: family_of(op) for op in (*everyone.operations()[:_MOST_MEASURED_SHAPES], *_grid())}
    for op in ops:
        table.shape(op)
    for group in measured_groups(gpus):
        source = table.source_of(group)
        families = set(map(family_of, source.operations()))
        own = (op for op, family in ops.items() if family in families)
        table.add(group, {op: table.listed(vouched(source, group.gpu.vendor, op), op) for op in own})

    @cache
    def default_list(vendor: str, software: bool, op: Operation) -> int:
        usual = _defaults(vendor, software, op)
        doubted = any(ranked.setting in table.wrong for ranked in usual)
        return table.listed(_every_default(vendor, software, op) if doubted else usual, op)

    for group in default_groups():
        vendor = next(
            (name for name, each in CLASSES.items() if each == class_of(group.gpu.vendor)), "unknown"
        )
        table.add(group, {op: default_list(vendor, group.gpu.software, op) for op in ops})
    return table.whole(gpus) | {
        "licence": LICENCE_URL,
        **_READING,
        "shapes": [op.model_dump(exclude_defaults=True) for op in ops],
    }
