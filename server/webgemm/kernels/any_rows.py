"""A kernel for any M. Its own blueprint and templates run with M as a symbol, which a uniform then gives."""

import re
from dataclasses import dataclass

from webgemm.errors import InputError
from webgemm.kernels.blueprint import ComputeBlueprint
from webgemm.kernels.declaration import Kernel, Setting
from webgemm.kernels.symbols import FORMATTED, Symbol
from webgemm.model import Operation, Params
from webgemm.model.tensors import BUFFER_ALIGNMENT, round_up

UNIFORM = "m"
"""The last binding of every pass: one u32."""

Count = int | Symbol

_CONSTANT = re.compile(r"^const (\w+) = (.*);(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class OpenPass:
    source: str
    bindings: list[str]
    groups: Count
    """Launched in rows of 65,535, as any pass is."""


@dataclass(frozen=True)
class OpenProgram:
    tensor_bytes: dict[str, Count]
    buffers: dict[str, Count]
    passes: list[OpenPass]


def _with_m_as_a_uniform(source: str, binding: int) -> str:
    """A constant that depends on M becomes a function of the same name."""
    source = FORMATTED.sub(r"\1", source)
    source = source.replace("const M = M;", f"@group(0) @binding({binding}) var<uniform> M: u32;")
    # A binding that nothing names would be left out of the layout.
    source = source.replace("\n) {\n  let ", "\n) {\n  _ = M;\n  let ")
    varying: list[str] = []
    for name, value, _ in _CONSTANT.findall(source):
        if {"M", *varying} & set(re.findall(r"\w+", value)):
            varying.append(name)
    if not varying:
        return source
    uses = re.compile(rf"(//.*)|\b(?:{'|'.join(varying)})\b")
    source = uses.sub(lambda use: use[1] or f"{use[0]}()", source)
    return re.sub(r"^const (\w+\(\)) = (.*?);", r"fn \1 -> u32 { return \2; }", source, flags=re.MULTILINE)


def open_program(kernel: Kernel, params: Params, op: Operation, *, baked: bool = False) -> OpenProgram:
    """`op.m` is the M that it is expected to meet, which matters only to speed, unless it is `baked` in."""
    if reason := kernel.refusal(op):
        raise InputError(reason)
    if not kernel.any_rows:
        raise InputError(f"{kernel.name} needs M to be known when it is rendered")
    op = op if baked else op.model_copy(update={"m": Symbol.rows(op.m)})
    blueprint = kernel.blueprint(Setting(**params), op)
    assert isinstance(blueprint, ComputeBlueprint)
    passes = [
        OpenPass(source, list(step.bindings), step.groups)
        if baked
        else OpenPass(
            _with_m_as_a_uniform(source, len(step.bindings)), [*step.bindings, UNIFORM], step.groups
        )
        for step, source in blueprint.sources(kernel.name, params, op)
    ]
    return OpenProgram(
        {name: tensor.bytes for name, tensor in op.tensors().items()},
        {name: round_up(op.batch * size, BUFFER_ALIGNMENT) for name, size in blueprint.buffers.items()},
        passes,
    )
