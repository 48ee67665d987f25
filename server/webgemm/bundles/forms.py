"""Programs for any size, and for every field of an operation.

A form is rendered once for each layout and alignment. What the other fields change in a shader is cut out
and left as a hole, `#3#`, for which JavaScript picks one of the parts that are rendered here.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, get_args

from webgemm.bundles.code import Entry, Shaders, all_hold, bare, count_of, tensor_entry, varied
from webgemm.kernels import kernels
from webgemm.kernels.blueprint import ComputeBlueprint, Dispatch
from webgemm.kernels.sizes import OpenSizes, Size
from webgemm.model import CORE_LIMITS, Operation, Precision
from webgemm.model.tensors import NBITS
from webgemm.model.variant import Activation, Block

KERNELS = ("tiled", "matvec", "qmatvec")
"""Those that need no feature, and whose text does not change with K."""
STORED_PRECISIONS: tuple[Precision, ...] = ("f32", "f16")

_SEPARATOR = "// end of part"
_NAMES = re.compile(rf"(?<!override )\b({'|'.join((*OpenSizes.COUNTS, *OpenSizes.FACTORS))})\b")
_BINDS_A_TENSOR = re.compile(r"var<storage, \w+> (?!partials)")
_FEW, _MANY = 64, 2**20
_EITHER = (False, True)
_CHANGED_BY = {
    "input": ("precision",),
    "copy": ("precision",),
    "loader": ("precision", "block", "zero_points"),
    "output": ("precision", "beta", "bias", "activation", "zero_points"),
}

Choices = Mapping[str, Sequence[Any]]
Part = tuple[str, tuple[object, ...]]
"""A macro of parts.wgsl.j2, and its arguments."""


class Alignment(NamedTuple):
    """What divides N and K."""

    n: int
    k: int


@dataclass(frozen=True, eq=False)
class Form:
    """A setting, less how many parts it splits K into. Equal ones are one object, which is quick to hash."""

    kernel: str
    params: tuple[tuple[str, Any], ...]
    tall: bool
    """Whether the vectors are B's columns, for a kernel that tells A from B by their sizes."""

    @staticmethod
    @cache
    def of(kernel: str, params: tuple[tuple[str, Any], ...], tall: bool) -> "Form":
        return Form(kernel, params, tall)

    def aligned(self, fitting: Alignment, alignments: Sequence[Alignment]) -> Alignment:
        """A tile is mostly arithmetic, and gains too little from half an alignment to repay its bytes."""
        return alignments[-1] if self.kernel == "tiled" and fitting != alignments[0] else fitting


def rendered_at(layout: Operation, tall: bool) -> Operation:
    m, n = (2 * _FEW, _FEW) if tall else (_FEW, 2 * _FEW)
    return layout.but(m=m, n=n, k=_MANY, batch=1)


class _Rendering(NamedTuple):
    form: Form
    op: Operation
    alignment: Alignment

    @staticmethod
    def of(form: Form, layout: Operation, alignment: Alignment) -> "_Rendering":
        op = rendered_at(layout, form.tall).but(bias=True, zero_points=layout.weights in NBITS)
        return _Rendering(form, op, alignment)

    def blueprint(self, **fields: Any) -> ComputeBlueprint:
        op, params = self.op.but(**fields), dict(self.form.params)
        sizes = OpenSizes(op, {"N": self.alignment.n, "K": self.alignment.k})
        split: dict[str, Any] = {"split_k": Size(sizes, "SPLIT")} if params["split_k"] > 1 else {}
        return kernels()[self.form.kernel].sized(params | split, sizes)

    def parts(self, place: int, parts: Sequence[Part], **fields: Any) -> list[str]:
        """As they would be in that pass."""
        whole, context = self.blueprint(**fields), {"parts": parts, "separator": _SEPARATOR}
        alone = replace(whole.passes[place], template="wgsl/parts.wgsl.j2", context=context)
        [(_, text)] = replace(whole, passes=[alone]).sources("", {}, self.op)
        return list(map(bare, text.split(_SEPARATOR)[:-1]))


def _field(name: str) -> str:
    return f"call.{name.lower()}"


def open_rendering(
    form: Form, layout: Operation, alignment: Alignment, **fields: Any
) -> tuple[ComputeBlueprint, list[tuple[Dispatch, str]]]:
    """With each pass's shader, where every size comes with the call."""
    rendering = _Rendering.of(form, layout, alignment)
    blueprint = rendering.blueprint(**fields)
    sources = blueprint.sources(form.kernel, dict(form.params), rendering.op)
    return blueprint, [(step, _NAMES.sub(lambda name: _field(name[0]), bare(text))) for step, text in sources]


def _possible_parts(step: Dispatch, op: Operation) -> list[Part]:
    *inputs, output = step.bindings
    parts: list[Part] = [("output", (width,)) for width in (1, 2, 4) if output == "c"]
    parts += [("copy", (output,))] * output.endswith("_packed")
    for name in inputs:
        if name == "b" and op.quantised:
            parts += [("loader", (words,)) for words in (1, 4)]
        elif name != "partials":
            parts += [("input", (name, width)) for width in (1, 2, 4)]
    return parts


def choices_of(layout: Operation) -> Choices:
    """The fields that one form serves. Of beta, only whether there is one."""
    nbits = {"block": get_args(Block), "zero_points": _EITHER} if layout.weights in NBITS else {}
    fused = {"beta": _EITHER, "bias": _EITHER, "activation": get_args(Activation)}
    return {"precision": STORED_PRECISIONS, **nbits, **fused}


def tensors_of(layout: Operation) -> Entry:
    """Each by the fields that change it. One that an operation lacks is null."""

    @cache
    def tensors(**fields: Any) -> Entry:
        held = OpenSizes(layout.but(**fields), {}).op.tensors()
        return {name: tensor_entry(x) for name, x in held.items()}

    turns = {"trans_a": _EITHER, "trans_b": _EITHER[: 1 if layout.quantised else 2]}
    choices = {name: each for name, each in choices_of(layout).items() if name != "activation"} | turns
    names = tensors(**{name: each[-1] for name, each in choices.items()})
    return {name: varied(choices, lambda name=name, **fields: tensors(**fields).get(name)) for name in names}


class Forms:
    def __init__(self, shaders: Shaders) -> None:
        self._shaders = shaders
        self.holes = [
            varied(
                {"given": _EITHER}, lambda given, name=name: shaders.place(name if given else _field(name))
            )
            for name in OpenSizes.OVERRIDES
        ]
        self._hole_for: dict[tuple[str, ...], int] = {}
        self._possible: dict[object, dict[str, Part]] = {}

    def _place(self, source: str) -> int:
        def qualified(found: re.Match[str]) -> str:
            name, overrides = found[0], OpenSizes.OVERRIDES
            return f"#{overrides.index(name)}#" if name in overrides else _field(name)

        return self._shaders.place(_NAMES.sub(qualified, source))

    def _hole(self, text: str, rendering: _Rendering, place: int, part: Part) -> int:
        def make(**fields: Any) -> int:
            return self._place(*rendering.parts(place, [part], **fields))

        choices = choices_of(rendering.op)
        own = {name: choices[name] for name in _CHANGED_BY[part[0]] if name in choices}
        # Two formats may give one text, which a field changes for only one of them.
        key = (text, *own)
        if key not in self._hole_for:
            self._hole_for[key] = len(self.holes)
            self.holes.append(varied(own, make))
        return self._hole_for[key]

    def _with_holes(self, source: str, rendering: _Rendering, place: int, step: Dispatch) -> str:
        key = rendering.op.but(m=1, n=1), rendering.alignment, tuple(step.bindings)
        if key not in self._possible:
            parts = _possible_parts(step, rendering.op)
            self._possible[key] = dict(zip(rendering.parts(place, parts), parts, strict=True))
        for text, part in self._possible[key].items():
            if text in source:
                source = source.replace(text, f"#{self._hole(text, rendering, place, part)}#")
        assert not _BINDS_A_TENSOR.search(source), f"{step.label} reaches a tensor by a macro that is no part"
        return source

    def program(self, form: Form, layout: Operation, alignment: Alignment) -> Entry:
        rendering = _Rendering.of(form, layout, alignment)
        blueprint, op = rendering.blueprint(), rendering.op
        sizes, (*first, last) = blueprint.sizes, blueprint.passes
        assert isinstance(sizes, OpenSizes)
        parts = last.context["parts"] if "partials" in blueprint.buffers else 1
        if isinstance(parts, Size):
            # A call gives SPLIT as the parts that there really are, so all forms share one summing shader.
            summing = replace(last, context={**last.context, "parts": Size(sizes, "SPLIT")})
            blueprint = replace(blueprint, passes=[*first, summing])
        rendered = blueprint.sources(form.kernel, dict(form.params), op)
        passes = [
            {
                "source": self._place(self._with_holes(bare(source), rendering, place, own)),
                "bindings": step.bindings,
                "groups": count_of(step.groups),
            }
            for place, (own, (step, source)) in enumerate(zip(blueprint.passes, rendered, strict=True))
        ]
        limits = blueprint.required_limits(op).items()
        return {
            "limits": {
                name: size for name, size in limits if "Buffer" not in name and size > CORE_LIMITS[name]
            },
            "parts": count_of(parts) if isinstance(parts, Size) else 1,
            "holds": all_hold(sizes.conditions),
            "scratch": {name: count_of(size) for name, size in blueprint.scratch(sizes.op).items()},
            "passes": passes,
        }
