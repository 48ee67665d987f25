"""The kernels that a sweep or a server can run: those declared under `families`, and any of a user's own."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from webgemm.discovery import declared
from webgemm.errors import choose
from webgemm.kernels.declaration import Kernel


class Catalogue(Mapping[str, Kernel]):
    def __init__(self, members: Iterable[Kernel]) -> None:
        self._by_name = {kernel.name: kernel for kernel in members}

    def __getitem__(self, name: str) -> Kernel:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def find(self, typed: str) -> Kernel:
        return self[choose("kernel", typed, self)]

    @cached_property
    def version(self) -> str:
        """Changes when any kernel's version or space does, so that one run never mixes two catalogues."""
        spaces = [(k.name, k.fingerprint or k.version, k.space) for k in self.values()]
        return hashlib.sha256(repr(spaces).encode()).hexdigest()[:12]


@cache
def kernels() -> Catalogue:
    """The built-in kernels."""
    return Catalogue(k for family in declared("webgemm.kernels.families", "KERNELS") for k in family)


def find_kernel(name: str) -> Kernel:
    return kernels().find(name)


def catalogue_version() -> str:
    return kernels().version
