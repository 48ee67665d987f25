"""What to offer a GPU that nobody has measured."""

from collections.abc import Iterator

from webgemm.kernels import Kernel, kernels
from webgemm.model import Operation, Params

_ROLES = ("contender", "baseline", "classic")


def default_settings(api: str, op: Operation) -> Iterator[tuple[Kernel, Params]]:
    """Modest settings first, and the same for every shape, so that the offline table can hold them all."""
    families = [k for k in kernels().values() if k.api == api and op.precision in k.precisions]
    for kernel in sorted(families, key=lambda k: (k.name != "tiled", _ROLES.index(k.role))):
        for start in ({}, *kernel.presets.values()):
            params = {**kernel.defaults, **start}
            if kernel.contains(params):
                yield kernel, params
