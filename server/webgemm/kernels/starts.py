"""Which settings suit a product, best first. Searches and the advice both begin here."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from webgemm.kernels.catalogue import kernels
from webgemm.kernels.counts import Count, case_for_compilers, fitting_tilings
from webgemm.kernels.declaration import Kernel, Setting
from webgemm.kernels.operands import MOST_SCRATCH
from webgemm.kernels.timing import (
    PACES,
    Cut,
    Floats,
    GpuClass,
    case_of,
    class_of,
    fitted_paces,
    microseconds,
    name_of,
    terms,
)
from webgemm.model import CORE_LIMITS, Environment, Operation, Params, Value, WebGpu

_LEAST_DEPTH_A_PART = 64
# A search begins with so many that suit its GPU, and a few each for a larger one and for core limits.
_OWN_STARTS, _OTHER_STARTS = 6, 2
_FAR_BEHIND = 1.5
_WITH_NO_ROOM = 0.5
"""The standing of a setting that has to do without scratch that it asks for."""
_CORE = Environment(webgpu=WebGpu(features=["shader-f16"]))


class Form(NamedTuple):
    """A tiling with a split of K."""

    kernel: Kernel
    tiling: Params
    name: str
    cut: Cut
    split: int

    @property
    def params(self) -> Params:
        return {**self.kernel.defaults, **self.tiling, **({"split_k": self.split} if self.split > 1 else {})}


def _room_for_parts(tiling: Params, op: Operation) -> int:
    """The largest split of K whose sums have room, or 0 if not even the tiling's copy of A has."""
    copy = op.batch * op.m * op.k * 4 * int(tiling.get("repack", 0))
    spare = MOST_SCRATCH - copy if op.quantised else CORE_LIMITS["maxStorageBufferBindingSize"]
    return 0 if spare < 0 else max(1, spare // (op.batch * op.m * op.n * 4))


def _splits_of(whole: Form, op: Operation) -> list[int]:
    deepest = max(1, op.k // max(whole.cut.depth, _LEAST_DEPTH_A_PART))
    most = min(_room_for_parts(whole.tiling, op), deepest)
    return [split for split in map(int, whole.kernel.space.get("split_k", (1,))) if split <= most]


def unsplit(kernel: Kernel, tiling: Params, op: Operation) -> Form:
    assert kernel.cut
    cut = kernel.cut(Setting(**kernel.defaults | tiling), op)
    return Form(kernel, tiling, name_of(kernel.name, tiling), cut, 1)


def unsplit_forms(op: Operation, *, small: bool = False) -> list[Form]:
    able = (kernel for kernel in kernels().values() if kernel.cut and not kernel.refusal(op))
    return [unsplit(k, tiling, op) for k in able for tiling in (k.small_tilings if small else k.tilings)(op)]


def with_splits(wholes: Iterable[Form], op: Operation) -> list[Form]:
    return [Form(*whole[:-1], split) for whole in wholes for split in _splits_of(whole, op)]


def forms_of(op: Operation) -> list[Form]:
    return with_splits(unsplit_forms(op), op)


def paces_of(forms: Iterable[Form], op: Operation, file: Path = PACES) -> Floats:
    case, fitted = case_of(op), fitted_paces(file)
    # With A transposed too, few columns of a transposed B take tilings that only a plain B was timed with.
    paces = {**fitted["dense"], **fitted[case]}
    names = (
        f.name if f.name in paces else _likest(f.kernel, frozenset(f.tiling.items()), case, file)
        for f in forms
    )
    return np.array([paces[name] for name in names])


def foreseen(
    forms: Sequence[Form], op: Operation, cores: int, file: Path = PACES
) -> list[tuple[float, Form]]:
    """With their microseconds, fastest first."""
    if not forms:
        return []
    times = microseconds(terms([(*f.cut, f.split) for f in forms], op, cores) * paces_of(forms, op, file))
    return [(float(times[i]), forms[i]) for i in np.argsort(times, kind="stable")]


def at_best_splits(timed: Iterable[tuple[float, Form]]) -> list[tuple[float, Form]]:
    """Each tiling once, fastest first."""
    found: dict[str, tuple[float, Form]] = {}
    for time, form in sorted(timed, key=lambda each: each[0]):
        found.setdefault(form.name, (time, form))
    return list(found.values())


def counted(op: Operation, cores: int, fitting: Mapping[str, Count]) -> list[tuple[float, Form]]:
    """The small tilings that are `fitting`, each at its best split, with its microseconds. Fastest first."""
    timed = []
    for whole in (form for form in unsplit_forms(op, small=True) if form.name in fitting):
        splits = _splits_of(whole, op)
        time, split = min(
            zip(fitting[whole.name].microseconds(whole.cut, splits, op, cores), splits, strict=True)
        )
        timed.append((time, whole._replace(split=split)))
    return sorted(timed, key=lambda each: each[0])


@lru_cache(maxsize=2048)
def fastest(op: Operation, gpu: GpuClass) -> list[tuple[float, Form]]:
    """Each tiling at its best split."""
    if op.precision == "f16":
        return fastest(op.but(precision="f32"), gpu)
    if gpu.compiled_as:
        return counted(op, gpu.cores, fitting_tilings()[gpu.compiled_as][case_for_compilers(op)])
    return at_best_splits(foreseen(forms_of(op), op, gpu.cores))


@lru_cache(maxsize=1024)
def _paced_starts(kernel: Kernel, op: Operation, gpu: GpuClass) -> list[Params]:
    own, every = (
        [form.params for _, form in fastest(op, each) if form.kernel is kernel]
        for each in (gpu, GpuClass(gpu.cores))
    )
    portable = [params for params in every if not kernel.obstacle(params, op, _CORE)]
    return [*own[:_OWN_STARTS], *portable[:_OTHER_STARTS], *every[:_OTHER_STARTS]]


def starts(kernel: Kernel, op: Operation, environment: Environment) -> list[Params]:
    """Where a search of one family begins. None at all keeps the family out of that search."""
    device = environment.webgpu or WebGpu()
    if device.software and kernel.on_a_cpu:
        given = list(kernel.on_a_cpu(op))
    else:
        given = list(_paced_starts(kernel, op, class_of(device.vendor))) if kernel.cut else []
    given += kernel.suggest(op, environment) if kernel.suggest else [] if kernel.cut else [{}]
    whole = [{**kernel.defaults, **params} for params in given]
    return [params for place, params in enumerate(whole) if params not in whole[:place]]


def far_behind(kernel: Kernel, op: Operation, environment: Environment) -> bool:
    """Whether another family is foreseen to be so much faster that this one needs only a glance."""
    device = environment.webgpu or WebGpu()
    if device.software or not kernel.cut:
        return False
    ranked = fastest(op, class_of(device.vendor))
    return all(time > _FAR_BEHIND * ranked[0][0] for time, form in ranked if form.kernel is kernel)


@lru_cache(maxsize=4096)
def _likest(family: Kernel, values: frozenset[tuple[str, Value]], case: str, file: Path) -> str:
    """The name of the tiling with paces whose values are nearest to a setting's."""
    # The other two only share the tiles out.
    of_the_tile = [(n, v) for n, v in values if n not in ("split_k", "band")]

    def away(name: str) -> float:
        known = family.defaults | {
            n: int(v) for n, _, v in (each.partition("=") for each in name.split()[1:])
        }
        # Turning a technique on counts for more than two doublings of a size.
        ratios = ((0.25 + int(known[n])) / (0.25 + int(v)) for n, v in of_the_tile if n in known)
        return math.fsum(abs(math.log2(ratio)) for ratio in ratios)

    return min((name for name in fitted_paces(file)[case] if name.split()[0] == family.name), key=away)


def standing(kernel: Kernel, params: Params, op: Operation, cores: int) -> float:
    """Any setting's foreseen speed over the best tiling's. An unpaced tile scales as `tiled`'s do."""
    op = op.but(precision="f32") if op.precision == "f32split" else op
    if kernel.cut:
        family, cut = kernel, kernel.cut(Setting(**params), op)
    elif kernel.api == "webgpu" and {"tile_m", "tile_n"} <= params.keys():
        family, cut = kernels()["tiled"], Cut(*(int(params.get(f"tile_{side}", 8)) for side in "mnk"))
    else:
        return 1
    split = 1 if params.get("wave") else int(params.get("split_k", 1))
    if kernel.cut and op.quantised and split > _room_for_parts(params, op):
        return _WITH_NO_ROOM
    form = Form(kernel, params, _likest(family, frozenset(params.items()), case_of(op), PACES), cut, split)
    return fastest(op, GpuClass(cores))[0][0] / foreseen([form], op, cores)[0][0]
