"""The adviser's groups of devices, as a bundle can tell them apart: by what an adapter says of itself."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from webgemm.advice.adviser import Adviser, Group
from webgemm.advice.caller import UNKNOWN_GPU, Caller
from webgemm.gpus import Identity
from webgemm.kernels import Kernel
from webgemm.kernels.families.tiled_starts import class_of
from webgemm.model import Operation, Params, WebGpu

_ADAPTER_WORDS = ("vendor", "architecture", "device", "description")
# Each costs time to rank and bytes to ship. Past this many, models and then architectures join wider groups.
_MOST_MEASURED = 16


class _AnyRows(Caller):
    def can_run(self, kernel: Kernel, params: Params, op: Operation, *, ran_here: bool = False) -> bool:
        return kernel.any_rows and super().can_run(kernel, params, op, ran_here=ran_here)


@dataclass(frozen=True)
class Audience:
    name: str
    adapter: dict[str, str | bool]
    """What an adapter must say, in lower case."""
    group: Group
    """Whose advice it takes. Vendors that nobody measured share one if their defaults are the same."""


def is_measured(group: Group) -> bool:
    device = group.caller.environment.webgpu
    return bool(device and device.vendor) or group.match in ("model", "architecture")


def _adapter(group: Group) -> dict[str, str | bool]:
    gpu, device = group.caller.identity, group.caller.environment.webgpu or WebGpu()
    words: dict[str, str | None] = {"vendor": gpu.vendor}
    if group.match == "model":
        words = {name: (getattr(device, name) or "").lower() for name in _ADAPTER_WORDS}
    elif group.match == "architecture":
        words["architecture"] = gpu.architecture
    return {**{name: word or "" for name, word in words.items()}, "software": gpu.software}


def _concerns(group: Group, gpus: Collection[Identity]) -> bool:
    own = group.caller.identity
    return any(
        (gpu.vendor, gpu.software) == (own.vendor, own.software)
        and (group.match != "architecture" or gpu.architecture == own.architecture)
        and (group.match != "model" or gpu.slug == own.slug)
        for gpu in gpus
    )


def audiences(adviser: Adviser, gpus: Collection[Identity] = ()) -> list[Audience]:
    """Narrowest first, ending in one that any device belongs to. With `gpus`, only those groups of theirs."""
    *named, default = adviser.groups()
    unnamed = UNKNOWN_GPU.with_webgpu(software=True).granted_more()
    software = Group("software", "default", replace(unnamed, identity=Identity(software=True)))
    # Browsers seldom name a model. Its advice goes to adapters that read as its did, and as no other's did.
    readings = Counter(str(_adapter(group)) for group in named)
    alike: dict[object, Group] = {}
    found = []
    for group in named:
        adapter, gpu = _adapter(group), group.caller.identity
        known = adapter["vendor"] and readings[str(adapter)] == 1
        if known and (_concerns(group, gpus) if gpus else group.match == "model" or not gpu.software):
            likeness = group.name if is_measured(group) else str(class_of(gpu.vendor))
            found.append(Audience(group.name, adapter, alike.setdefault(likeness, group)))
    for narrowest in ("model", "architecture"):
        if sum(is_measured(each.group) for each in found) > _MOST_MEASURED:
            found = [each for each in found if each.group.match != narrowest]
    found += [Audience("software", {"software": True}, software), Audience("default", {}, default)]
    return [replace(x, group=replace(x.group, caller=_AnyRows(**vars(x.group.caller)))) for x in found]
