"""A user's own kernel: a TOML manifest beside a WGSL file or a Jinja template. See docs/own-kernels.md."""

from collections.abc import Iterable
from pathlib import Path

from webgemm.errors import InputError
from webgemm.kernels.catalogue import Catalogue, kernels
from webgemm.kernels.declaration import Kernel
from webgemm.kernels.own.kernel import OwnKernel, load_kernel

__all__ = ["OwnKernel", "is_manifest", "kernel_from", "load_kernel", "with_manifests"]

_SHADER_SUFFIXES = (".wgsl", ".j2")


def is_manifest(typed: object) -> bool:
    if str(typed).strip().lower().endswith(_SHADER_SUFFIXES):
        raise InputError(f"{typed} is a shader; give the TOML manifest that names it as its source")
    return str(typed).strip().lower().endswith(".toml")


def with_manifests(typed: Iterable[str], base: Catalogue | None = None) -> tuple[Catalogue, list[str]]:
    """The catalogue with the kernel of each manifest among `typed`, and `typed` with names for its paths.

    It reads files, so `typed` must never come from a request.
    """
    members, names = dict(base or kernels()), []
    for word in typed:
        if not is_manifest(word):
            names.append(word)
            continue
        kernel = load_kernel(Path(word.strip()))
        twin = members.setdefault(kernel.name, kernel)
        if isinstance(twin, OwnKernel) and twin.fingerprint != kernel.fingerprint:
            raise InputError(f"{twin.path} and {word} are both named {kernel.name}; change `name` in one")
        names.append(kernel.name)
    return Catalogue(members.values()), names


def kernel_from(typed: str) -> Kernel:
    """A built-in kernel by its name, or a user's by its manifest's path."""
    catalogue, [name] = with_manifests([typed])
    return catalogue.find(name)
