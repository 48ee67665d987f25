"""One setting of a user's kernel, on one operation, as a program."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from webgemm.errors import InputError, choose
from webgemm.kernels.blueprint import GROUPS_PER_ROW, Blueprint
from webgemm.kernels.own.manifest import GAP, Manifest
from webgemm.kernels.own.sandbox import Formula
from webgemm.kernels.own.source import Edit, ShaderFile, Source
from webgemm.kernels.own.wgsl import Module
from webgemm.model import ComputePass, Operation, Params, WebGpuProgram

_FLOAT_FIELDS = ("alpha", "beta")
_FILLER = "webgemm_gap"
# The engine asks for no more than every device has.
_MOST_THREADS = {"y": 256, "z": 64}

module_of = lru_cache(maxsize=32)(Module)


def variables_of(manifest: Manifest, params: Params, op: Operation) -> dict[str, object]:
    return {**dict(op), **{name: manifest.params[name][value] for name, value in params.items()}}


def require_exactly(key: str, name: str, known: list[str], what: str) -> None:
    """WGSL and Jinja heed letter case, which `choose` forgives."""
    if name not in known:
        try:
            hint = f"did you mean {choose('name', name, known)}?"
        except InputError as error:
            hint = str(error).rpartition("; ")[2]
        raise InputError(f"{key}: {what} {name}; {hint}")


def _require_bindings(manifest: Manifest, module: Module, file: str) -> None:
    used = module.surely_used(manifest.entry)
    for name, (group, number) in module.bound.items():
        if name not in used:
            continue
        where = f"{file} has {name} at @binding({number})"
        if group:
            raise InputError(f"bindings: {file} has {name} in @group({group}), and only group 0 is bound")
        given = manifest.bindings[number] if number < len(manifest.bindings) else GAP
        space = module.declared[name].space
        if given == GAP:
            raise InputError(f"bindings: {where}, for which the list has nothing")
        if "uniform" in space and given not in manifest.uniforms:
            raise InputError(f"bindings: {where} as a uniform, where the list has the operand {given}")
        if given == "c" and "read_write" not in space:
            raise InputError(f"bindings: {where} as read-only, where the list has c")
    for number, given in enumerate(manifest.bindings):
        if given != GAP and (0, number) not in module.bound.values():
            raise InputError(f"bindings: {given} is number {number}, and {file} has no @binding({number})")


def _keeping_bindings(manifest: Manifest, module: Module, length: int) -> list[Edit]:
    """An automatic layout drops what a shader does not use, so the entry point is made to mention it."""
    used = module.surely_used(manifest.entry)
    kept, fillers = [], ""
    for number, given in enumerate(manifest.bindings):
        names = [name for name, place in module.bound.items() if place == (0, number)]
        if given == GAP:
            kept.append(f"{_FILLER}{number}")
            fillers += f"\n@group(0) @binding({number}) var<uniform> {kept[-1]}: u32;\n"
        elif used.isdisjoint(names):
            kept.append(names[0])
    mentions = "".join(f" _ = &{name};" for name in kept)
    return [module.at_start_of(manifest.entry, mentions), Edit(length, length, fillers)] if kept else []


def shader_for(manifest: Manifest, file: ShaderFile, variables: Mapping[str, object]) -> Source:
    constants = {name: formula(variables) for name, formula in manifest.constants.items()}
    source = file.source({**variables, **constants})
    module = module_of(source.text)
    values = {**{name: variables[name] for name in manifest.params}, **constants}
    values = {name: value for name, value in values.items() if name not in file.variables}
    edits = [edit for name, value in values.items() for edit in module.setting(name, value)]
    if module.well_formed:
        require_exactly("entry", manifest.entry, module.entry_points, f"{file.name} has no @compute function")
        what = f"{file.name} has no {'variable, ' * file.is_template}override or module-scope const named"
        for name in values:
            if name not in manifest.passed_names:
                key = "params" if name in manifest.params else "constants"
                require_exactly(key, name, [*module.constants, *sorted(file.variables)], what)
        _require_bindings(manifest, module, file.name)
        edits += _keeping_bindings(manifest, module, len(source.text))
    return source.edited(edits)


def _word(field: Formula, variables: Mapping[str, object]) -> int:
    if field.text in _FLOAT_FIELDS:
        return int.from_bytes(struct.pack("<f", field(variables)), "little")
    return field.count(variables)


def _program(manifest: Manifest, file: ShaderFile, params: Params, op: Operation) -> WebGpuProgram:
    variables = variables_of(manifest, params, op)
    if broken := next((rule for rule in manifest.rules if not rule(variables)), None):
        raise InputError(f"{manifest.name} requires {broken.text}")
    workgroups = tuple(side.count(variables) for side in manifest.workgroups)
    if max(workgroups) > GROUPS_PER_ROW:
        raise InputError(f"needs {max(workgroups):,} workgroups in a row; WebGPU allows {GROUPS_PER_ROW:,}")
    source = shader_for(manifest, file, variables)
    module = module_of(source.text)
    threads = module.workgroup_size(manifest.entry)
    for (axis, most), count in zip(_MOST_THREADS.items(), threads[1:], strict=True):
        if count > most:
            raise InputError(f"needs a workgroup of {count:,} threads along {axis}; the most is {most}")
    limits = {
        "maxStorageBufferBindingSize": op.largest_tensor_bytes,
        "maxBufferSize": op.largest_tensor_bytes,
        "maxComputeInvocationsPerWorkgroup": math.prod(threads),
        "maxComputeWorkgroupSizeX": threads[0],
        "maxComputeWorkgroupStorageSize": module.shared_bytes(manifest.entry),
    }
    uniforms = {name: [_word(f, variables) for f in fields] for name, fields in manifest.uniforms.items()}
    step = ComputePass(
        label="multiply",
        source=source.text,
        anchors=source.anchors,
        entry=manifest.entry,
        bindings=[name or _FILLER for name in manifest.bindings],
        groups=math.prod(workgroups),
        workgroups=workgroups,
    )
    return WebGpuProgram(
        tensors=dict(op.tensors()),
        features=module.features,
        limits=limits,
        uniforms=uniforms | ({_FILLER: [0]} if GAP in manifest.bindings else {}),
        passes=[step],
    )


@dataclass(frozen=True, kw_only=True)
class OwnBlueprint(Blueprint):
    """Only a user's shader says what it needs, so this one is rendered from the start."""

    program: WebGpuProgram | None
    fault: str = ""
    """Why there is no program."""

    @staticmethod
    def of(manifest: Manifest, file: ShaderFile, params: Params, op: Operation) -> "OwnBlueprint":
        try:
            return OwnBlueprint(program=_program(manifest, file, params, op))
        except InputError as error:
            fault = str(error)[:1000]
            return OwnBlueprint(program=None, fault=fault, device_obstacle=lambda environment: fault)

    def required_features(self, op: Operation) -> list[str]:
        return self.program.features if self.program else []

    def required_limits(self, op: Operation) -> dict[str, int]:
        return self.program.limits if self.program else {}

    def render(self, kernel: str, params: Params, op: Operation) -> WebGpuProgram:
        if self.program is None:
            raise InputError(f"at {op}, {self.fault}")
        return self.program
