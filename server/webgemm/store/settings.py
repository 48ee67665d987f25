"""A kernel setting as one short key. Keys last only as long as the catalogue, like every derived row."""

from collections.abc import Mapping
from functools import cache, lru_cache

from webgemm.kernels import Kernel, kernels
from webgemm.model import Params


def setting_key(kernel: Kernel, params: Mapping[str, object]) -> str | None:
    """None unless `params` is a valid point of the kernel's declared space.

    A parameter that is missing was added later, with a default that does what the kernel did before.
    """
    if not params.keys() <= kernel.space.keys():
        return None
    return _key(kernel, *(params.get(name, default) for name, default in kernel.defaults.items()))


@lru_cache(maxsize=20_000, typed=True)
def _key(kernel: Kernel, *values: object) -> str | None:
    # JSON has one kind of number, and some writers put 64.0 for 64.
    values = tuple(int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    if not kernel.contains(dict(zip(kernel.space, values, strict=True))):
        return None
    places = (allowed.index(value) for allowed, value in zip(kernel.space.values(), values, strict=True))
    return " ".join([kernel.name, *map(str, places)])


def read_setting(key: str) -> tuple[Kernel, Params]:
    name, *places = key.split()
    kernel = kernels()[name]
    pairs = zip(kernel.space.items(), places, strict=True)
    return kernel, {param: allowed[int(place)] for (param, allowed), place in pairs}


@cache
def _preset_names() -> dict[str | None, str]:
    return {
        setting_key(kernel, {**kernel.defaults, **changes}): name
        for kernel in kernels().values()
        for name, changes in reversed(list(kernel.presets.items()))
    }


def preset_name(key: str) -> str | None:
    return _preset_names().get(key)
