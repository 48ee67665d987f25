"""What to offer a GPU that nobody has measured: the kernels' own starting points, in one order."""

from collections.abc import Iterator

from webgemm.advice.caller import UNKNOWN_GPU, Caller
from webgemm.advice.likeness import has_tiles, is_modelled, kind_of, share_inside
from webgemm.errors import InputError
from webgemm.kernels import Kernel, kernels
from webgemm.kernels.blueprint import ComputeBlueprint
from webgemm.kernels.declaration import Setting
from webgemm.kernels.families.tiled_starts import class_of
from webgemm.model import Environment, Operation, Params

_ROLES = ("contender", "baseline", "classic")
_LARGE = 1024
# Past this many rows or columns, a kernel for thin products holds too many sums to beat tiles.
_MOST_VECTORS = 8
# Tiles must decode quantised weights too, which puts their turn off, unless they multiply integers.
_MOST_DECODING_VECTORS = 16
# Each of a kernel's starts is taken to be this much as fast as the one before.
_NEXT_START = 0.93
_THREADS_A_CORE = 256


def _fill(kernel: Kernel, params: Params, op: Operation, cores: int) -> float:
    """How much of the GPU a setting keeps at useful work."""
    blueprint = kernel.blueprint(Setting(**params), op)
    if not isinstance(blueprint, ComputeBlueprint):
        return 1
    step = next((step for step in blueprint.passes if step.label == "multiply"), blueprint.passes[-1])
    busy = min(1, step.groups / cores)
    if has_tiles(params):
        return busy * share_inside(params, op)
    # Without tiles a kernel waits on memory, and more threads hide more of the wait.
    return float(busy * min(1, step.groups * step.threads / (cores * _THREADS_A_CORE)) ** 0.25)


def _as_known(caller: Caller) -> Environment:
    """Kernels choose their starts by the vendor, which a caller may have given only in a renderer string."""
    return caller.with_webgpu(vendor=caller.identity.vendor, software=caller.identity.software).environment


def ordered_starts(kernel: Kernel, caller: Caller, op: Operation) -> list[Params]:
    whole = ({**kernel.defaults, **start} for start in kernel.starts(op, _as_known(caller)))
    valid = list(filter(kernel.contains, whole))
    if is_modelled(kernel):
        return valid
    cores = class_of(caller.identity.vendor).cores
    merits = [_NEXT_START**place * _fill(kernel, params, op, cores) for place, params in enumerate(valid)]
    return [params for _, params in sorted(zip(merits, valid, strict=True), key=lambda pair: -pair[0])]


def _able(caller: Caller, op: Operation, role: str) -> list[Kernel]:
    return [k for k in kernels().values() if (k.api, k.role) == (caller.api, role) and not k.refusal(op)]


def ordered_kernels(caller: Caller, op: Operation) -> list[Kernel]:
    """A kernel made for this kind of product, then one for special hardware, then the general one."""
    square, environment = op.but(m=_LARGE, n=_LARGE, k=_LARGE, batch=1), _as_known(caller)
    most = _MOST_DECODING_VECTORS if op.quantised and op.precision != "i8" else _MOST_VECTORS
    suits_specialists = kind_of(op) == "short K" or min(op.m, op.n) <= most

    def precedence(kernel: Kernel) -> tuple[bool, bool]:
        specialist = not kernel.starts(square, environment)
        return specialist != suits_specialists, is_modelled(kernel)

    return sorted(_able(caller, op, "contender"), key=precedence)


def default_settings(caller: Caller, op: Operation) -> Iterator[tuple[Kernel, Params]]:
    """Most promising first, whether or not the caller can run them. A setting may come more than once."""
    for kernel in ordered_kernels(caller, op):
        yield from ((kernel, params) for params in ordered_starts(kernel, caller, op))
    for role in _ROLES:
        for kernel in sorted(_able(caller, op, role), key=lambda k: not is_modelled(k)):
            spare = ({**kernel.defaults, **preset} for preset in ({}, *kernel.presets.values()))
            yield from ((kernel, params) for params in spare if kernel.contains(params))


def nothing_runs(caller: Caller, op: Operation) -> InputError:
    obstacles = (
        kernel.obstacle(params, op, caller.environment) for kernel, params in default_settings(caller, op)
    )
    cause = next(filter(None, obstacles), "none is written for it")
    return InputError(f"no {caller.api} kernel can run {op} on this device: {cause}")


def default_setting(op: Operation) -> tuple[Kernel, Params]:
    """For a GPU of which nothing is known. It needs more than core WebGPU only if the operation does."""
    ample = UNKNOWN_GPU.granted_more()
    assert ample.environment.webgpu
    buffers = {name: size for name, size in ample.environment.webgpu.limits.items() if "Buffer" in name}
    core = UNKNOWN_GPU.with_webgpu(limits=buffers)
    offered = list(default_settings(core, op))
    for caller in (core, core.with_webgpu(features=["shader-f16"]), ample):
        if found := next((setting for setting in offered if caller.can_run(*setting, op)), None):
            return found
    if not offered:
        raise nothing_runs(core, op)
    return offered[0]
