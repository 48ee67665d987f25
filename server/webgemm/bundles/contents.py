"""The data in a bundle: layers, programs, advice and shaders. `static/bundle/types.js` describes it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from webgemm.advice.adviser import Adviser, Group
from webgemm.bundles.audiences import audiences
from webgemm.bundles.classes import PLAINER, advice_by_class, most_rows, tops_of
from webgemm.bundles.packing import bare, pack
from webgemm.gpus import Identity
from webgemm.kernels import Kernel, kernels
from webgemm.kernels.any_rows import open_program
from webgemm.kernels.declaration import Setting
from webgemm.kernels.symbols import Symbol
from webgemm.model import Operation, Params, Problem

LAYER_FIELDS = {to_camel(name): field for name, field in Operation.model_fields.items() if name != "m"}

# Primes, so that no tile's size is a multiple of the period with which `tune` repeats them.
_SAMPLE = {"m": 7, "n": 61, "batch": 3}


def _place(table: list[Any], item: object) -> int:
    if item not in table:
        table.append(item)
    return table.index(item)


def _fields(layer: Operation) -> dict[str, Any]:
    return {to_camel(name): value for name, value in layer if name != "m"}


def _sample(layer: Operation) -> Problem:
    sizes = {name: min(size, getattr(layer, name)) for name, size in _SAMPLE.items() if name != "m"}
    return Problem.of(layer.but(m=_SAMPLE["m"], **sizes))


class _Gatherer:
    def __init__(self) -> None:
        self.settings: list[dict[str, Any]] = []
        self.reasons: list[dict[str, str]] = []
        self.sources: dict[str, tuple[str, ...]] = {}
        """Each with a key that sorts it beside its like."""
        self.passes: list[dict[str, Any]] = []

    def _program(self, kernel: Kernel, params: Params, op: Operation, baked: bool) -> dict[str, Any]:
        opened = open_program(kernel, params, op, baked=baked)
        blueprint = kernel.blueprint(Setting(**params), op)
        limits = {name: size for name, size in blueprint.required_limits(op).items() if "Buffer" not in name}
        needs = {"features": blueprint.required_features(op), "limits": limits}
        passes = [{**vars(step), "source": bare(step.source)} for step in opened.passes]
        tiling = str([value for name, value in params.items() if name != "split_k"])
        for step in passes:
            likeness = (kernel.name, tiling) if "b" in step["bindings"] else ("", step["bindings"][0])
            self.sources.setdefault(step["source"], likeness)
        setting = _place(self.settings, {"kernel": kernel.name, "params": params, **needs})
        return {"setting": setting, "scratch": opened.buffers, "passes": passes} | (
            {"baked": op.m} if baked else {}
        )

    def layer(
        self, adviser: Adviser, layer: Operation, optimised: Collection[int], groups: Sequence[Group]
    ) -> dict[str, Any]:
        programs: list[dict[str, Any]] = []
        rendered: dict[str, int] = {}

        def program(kernel: Kernel, params: Params, op: Operation, baked: bool = False) -> int:
            # Tiles are rendered alike for any M; other kernels take as many rows at once as are expected.
            key = str((kernel.name, params, op.precision, baked, op.m * (baked or "tile_m" not in params)))
            if key not in rendered:
                rendered[key] = _place(programs, self._program(kernel, params, op, baked))
            return rendered[key]

        plain = layer.but(precision=PLAINER.get(layer.precision, layer.precision))
        program(kernels()["tiled"], kernels()["tiled"].preset("phone"), plain)
        advice = [
            [
                [
                    [
                        program(kernels()[each.advice.kernel], each.advice.params, each.op, each.baked),
                        _place(self.reasons, {"match": each.advice.match, "why": each.advice.why}),
                    ]
                    for each in ranked
                ]
                for ranked in advice_by_class(adviser, layer, optimised, group)
            ]
            for group in groups
        ]
        self.passes += [step for each in programs for step in each["passes"]]
        tensors = layer.model_copy(update={"m": Symbol.rows(1)}).tensors()
        return {
            "fields": _fields(layer),
            "tensors": {
                name: {**vars(each), "format": asdict(each.format)} for name, each in tensors.items()
            },
            "sample": _sample(layer).model_dump(),
            "mostRows": most_rows(layer),
            "tops": tops_of(layer, optimised),
            "programs": programs,
            "advice": advice,
        }

    def packed_sources(self) -> list[list[int | str]]:
        """From here on each pass has its source's number."""
        ordered = sorted(self.sources, key=lambda source: self.sources[source])
        numbers = {source: number for number, source in enumerate(ordered)}
        for step in self.passes:
            step["source"] = numbers[step["source"]]
        return pack(ordered)


def contents_of(
    adviser: Adviser, ops: Iterable[Operation], gpus: Collection[Identity] = ()
) -> dict[str, Any]:
    """Operations that differ only in M are one layer, optimised for each such M."""
    layers: dict[Operation, set[int]] = {}
    for op in ops:
        layers.setdefault(op.but(m=1), set()).add(op.m)
    rankings: list[Group] = []
    groups = [
        {"name": each.name, "adapter": each.adapter, "ranking": _place(rankings, each.group)}
        for each in audiences(adviser, gpus)
    ]
    gatherer = _Gatherer()
    return {
        "defaults": {name: field.default for name, field in LAYER_FIELDS.items() if not field.is_required()},
        "groups": groups,
        "layers": [gatherer.layer(adviser, layer, sizes, rankings) for layer, sizes in layers.items()],
        "settings": gatherer.settings,
        "reasons": gatherer.reasons,
        "sources": gatherer.packed_sources(),
    }
