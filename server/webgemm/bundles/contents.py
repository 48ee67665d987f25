"""The data in a bundle: the advice's table at its layers' shapes, in which each setting is a whole program.

`static/bundle/types.js` describes it.
"""

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any, get_args
from uuid import UUID

import sqlalchemy as sa
from pydantic.alias_generators import to_camel

from webgemm.advice.best import why
from webgemm.advice.caller import UNKNOWN_GPU, Caller, scopes
from webgemm.advice.ranking import Ranked, defaults, vouched
from webgemm.advice.table import Entry, Group, Table, default_groups, measured_groups, needs, stored_gpus
from webgemm.bundles.code import Shaders, all_hold, bare, count_of, tensor_entry
from webgemm.bundles.general import PLAINER, SAMPLE, SPARE, compact_part, general_part
from webgemm.gpus import Identity
from webgemm.kernels.sizes import Head, Sizes
from webgemm.model import Environment, MatrixConfig, Operation, Problem, WebGpu
from webgemm.model.shape import MAX_ELEMENTS, MAX_SIZE
from webgemm.model.variant import Weights
from webgemm.store import Store
from webgemm.store.schema import devices, runs
from webgemm.store.settings import read_setting

LAYER_FIELDS = {to_camel(name): field for name, field in Operation.model_fields.items() if name != "m"}

_USUAL_TOPS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048)
"""Each class of M is advised for its largest, which fills its tiles."""
_LAST_TOP = 8192
# Each call splits all of B into halves, which fewer rows than this do not repay.
_LEAST_SPLIT_ROWS = 256
_CANDIDATES = 2
_REQUIRED = re.compile(r"^requires (\w+);", re.MULTILINE)
_RUNS_READ = 20
_APPLE = Environment(
    webgpu=WebGpu(
        subgroup_max=32, matrix_configs=[MatrixConfig(component="f32", result="f32", m=8, n=8, k=8)]
    )
)
"""Every Apple GPU that has subgroup matrices lists this one."""
# Each costs time to rank and bytes to ship. Past this many, models and then architectures join wider groups.
_MOST_MEASURED = 16


def _most_rows(layer: Operation) -> int:
    return min(MAX_SIZE, MAX_ELEMENTS // (layer.batch * max(layer.n, layer.k)))


def _tops(layer: Operation, optimised: Collection[int]) -> list[int]:
    """An M that is optimised for has a class to itself."""
    alone = {top for m in optimised for top in (m - 1, m) if top}
    # Quantised weights bound the scratch, and the last class has no other to fall back on.
    last = MAX_SIZE if layer.quantised else max(_LAST_TOP, max(optimised) + 1)
    return sorted({min(top, _most_rows(layer)) for top in (*alone, *_USUAL_TOPS, last)})


def _ways(op: Operation) -> list[Operation]:
    """The products that can stand for it, in the order that a device tries them."""
    own = [op] * (op.precision != "f32split" or op.m >= _LEAST_SPLIT_ROWS)
    return own + ([op.but(precision=PLAINER[op.precision])] if op.precision in PLAINER else [])


def _groups(stored: Collection[Identity], asked: Collection[Identity]) -> list[Group]:
    wanted = [scope for gpu in asked for _, scope in scopes(gpu)]
    measured = [
        g for g in measured_groups(stored) if g.scope in wanted or not (asked or "backend" in g.scope)
    ]
    for narrowest in ("model", "architecture"):
        if len(measured) > _MOST_MEASURED:
            measured = [group for group in measured if group.match != narrowest]
    return measured + [
        g for g in default_groups() if not asked or "vendor" not in g.facts or g.facts in wanted
    ]


def _offering(store: Store, vendor: str) -> Environment:
    """The vendor's latest device with tensor cores, if a run had one: their defaults follow what it lists."""
    known = (
        sa.select(runs.c.id).join(devices, devices.c.run == runs.c.seq).filter_by(vendor=vendor, api="webgpu")
    )
    found = (
        store.get(UUID(row.id)) for row in store.rows(known.order_by(runs.c.seq.desc()).limit(_RUNS_READ))
    )
    listing = (
        r.environment for r in found if r and r.environment.webgpu and r.environment.webgpu.matrix_configs
    )
    return next(listing, _APPLE if vendor == "apple" else UNKNOWN_GPU.environment)


class _Programs:
    def __init__(self, store: Store, baked: Collection[Operation], shaders: Shaders) -> None:
        self.table, self._baked, self._shaders = Table(store, self._described), baked, shaders
        self.program = cache(self._program)

    def _program(self, setting: str, op: Operation, baked: bool) -> Entry:
        kernel, params = read_setting(setting)
        heads: dict[str, Head] = {"M": "override" if baked else "uniform", "N": "override", "K": "override"}
        sizes = Sizes(op, heads)
        blueprint = kernel.sized(params, sizes)
        sources = [(step, bare(source)) for step, source in blueprint.sources(kernel.name, params, op)]
        passes = [
            {
                "source": self._shaders.place(source),
                "bindings": step.bindings,
                "groups": count_of(step.groups),
            }
            for step, source in sources
        ]
        own = needs(setting, op)
        tests = [("M", "==", op.m)] if baked else [t for t in sizes.tests if "uniform" in sizes.heads_of(t)]
        return {
            **{name: own[name] for name in ("kernel", "params", "features")},
            "limits": {name: size for name, size in own["limits"].items() if "Buffer" not in name},
            "language": sorted({name for _, source in sources for name in _REQUIRED.findall(source)}),
            "holds": all_hold(tests),
            "scratch": {name: count_of(size) for name, size in blueprint.scratch(sizes.op).items()},
            "passes": passes,
            "baked": op.m * baked,
        }

    def _described(self, ranked: Ranked, op: Operation) -> tuple[Entry, Entry]:
        reason = {"match": ranked.match, "why": why(ranked, op)}
        return self.program(ranked.setting, op, op in self._baked), reason

    def add(self, group: Group, ops: Iterable[Operation], caller: Caller) -> None:
        def listed(op: Operation) -> int:
            own = vouched(source, group.gpu.vendor, op) if group.scope else defaults(caller, op)
            usable = (ranked for ranked in own if ranked.kernel_and_params[0].any_size)
            return self.table.listed(usable, op, _CANDIDATES)

        source = self.table.source_of(group)
        self.table.add(group, {op: listed(op) for op in ops})


def _layer(layer: Operation, classes: dict[int, list[Operation]], programs: _Programs) -> Entry:
    spare = programs.program(SPARE.setting, _ways(layer)[-1], False)
    sample = layer.but(m=SAMPLE["m"], n=min(layer.n, SAMPLE["n"]), batch=min(layer.batch, SAMPLE["batch"]))
    return {
        "fields": {to_camel(name): value for name, value in layer if name != "m"},
        "tensors": {name: tensor_entry(each) for name, each in Sizes(layer).op.tensors().items()},
        "sample": Problem.of(sample).model_dump(),
        "mostRows": _most_rows(layer),
        "tops": list(classes),
        "shapes": [list(map(programs.table.shape, ways)) for ways in classes.values()],
        "spare": programs.table.place("settings", spare),
    }


def _layered(store: Store, ops: Iterable[Operation], groups: list[Group], shaders: Shaders) -> Entry:
    """Operations that differ only in M are one layer, optimised for each such M."""
    optimised: dict[Operation, set[int]] = {}
    for op in ops:
        optimised.setdefault(op.but(m=1), set()).add(op.m)
    layers = {x: {top: _ways(x.but(m=top)) for top in _tops(x, sizes)} for x, sizes in optimised.items()}
    every = [op for classes in layers.values() for ways in classes.values() for op in ways]
    alone = (
        ways for each in layers.values() for top, ways in list(each.items())[:-1] if top - 1 in (0, *each)
    )
    programs = _Programs(store, {op for ways in alone for op in ways}, shaders)
    for group in groups:
        halves = not group.scope and any(op.precision in ("f16", "f32split") for op in every)
        environment = _offering(store, group.gpu.vendor) if halves else UNKNOWN_GPU.environment
        programs.add(group, every, Caller(environment, "webgpu", group.gpu))
    return {
        "layers": [_layer(layer, classes, programs) for layer, classes in layers.items()],
        **programs.table.whole([group.gpu for group in groups if group.scope]),
    }


def contents_of(
    store: Store, ops: Collection[Operation], gpus: Collection[Identity] = (), formats: Iterable[Weights] = ()
) -> dict[str, Any]:
    """With no operation, the library: dense weights, and these `formats`."""
    groups, shaders = _groups(stored_gpus(store), gpus), Shaders()
    if ops:
        own = _layered(store, ops, groups, shaders)
        general = compact_part(store, dict.fromkeys(op.weights for op in ops), shaders)
    else:
        general = general_part(store, dict.fromkeys(["dense", *formats]), groups, shaders)
        own = {"layers": [], "settings": [], "patterns": general["patterns"]}
    fields = LAYER_FIELDS.items()
    return {
        "defaults": {name: field.default for name, field in fields if not field.is_required()},
        "choices": {name: choices for name, field in fields if (choices := get_args(field.annotation))},
        **own,
        "general": {name: part for name, part in general.items() if name != "patterns"},
        **shaders.whole(),
    }
