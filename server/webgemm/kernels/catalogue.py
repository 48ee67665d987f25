"""Finds every kernel that a module under `families` declares."""

import hashlib
from collections.abc import Mapping
from functools import cache

from webgemm.discovery import declared
from webgemm.errors import choose
from webgemm.kernels.declaration import Kernel


@cache
def kernels() -> Mapping[str, Kernel]:
    return {k.name: k for family in declared("webgemm.kernels.families", "KERNELS") for k in family}


def find_kernel(name: str) -> Kernel:
    return kernels()[choose("kernel", name, kernels())]


@cache
def catalogue_version() -> str:
    """Changes when any kernel's version or space does, so that one run never mixes two catalogues."""
    spaces = [(k.name, k.version, k.space) for k in kernels().values()]
    return hashlib.sha256(repr(spaces).encode()).hexdigest()[:12]
