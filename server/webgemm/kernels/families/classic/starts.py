"""Which settings of a classic family the tuner should try on a device."""

from collections.abc import Callable, Sequence

from webgemm.model import Environment, Operation, Params

Starts = Callable[[Operation, Environment], Sequence[Params]]

# None of these kernels shares K out, so with a shorter side than this most of a GPU would stand idle.
_SHORTEST_SIDE = 64


def never(op: Operation, environment: Environment) -> Sequence[Params]:
    """For a step that a later one improves on. Naming the kernel still has it searched."""
    return ()


def by_vendor(anywhere: Sequence[Params], **favourites: Sequence[Params]) -> Starts:
    """First the settings that were published as winners on this vendor's GPUs, then those for any GPU."""

    def starts(op: Operation, environment: Environment) -> Sequence[Params]:
        if min(op.m, op.n) < _SHORTEST_SIDE:
            return ()
        vendor = (environment.webgpu and environment.webgpu.vendor) or ""
        first = favourites.get(vendor.lower(), ())
        return [*first, *(setting for setting in anywhere if setting not in first)]

    return starts
