"""Who asks for advice, and the groups of devices whose runs can speak for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from webgemm.gpus import Identity, identify_device
from webgemm.kernels import Kernel
from webgemm.kernels.declaration import Setting
from webgemm.model import Environment, Operation, Params, WebGpu

Match = Literal["model", "architecture", "vendor", "default"]

_AMPLE_LIMITS = {
    "maxBufferSize": 2**32,
    "maxStorageBufferBindingSize": 2**32,
    "maxComputeWorkgroupStorageSize": 49152,
    "maxComputeInvocationsPerWorkgroup": 1024,
    "maxComputeWorkgroupSizeX": 1024,
}
STANDARD_FEATURES = ["shader-f16", "subgroups"]
_AMPLE_FEATURES = [*STANDARD_FEATURES, "chromium-experimental-subgroup-matrix"]


@dataclass(frozen=True)
class Caller:
    """Who is asking: a device, and what it can run."""

    environment: Environment
    api: str
    identity: Identity

    @staticmethod
    def of(environment: Environment, api: str = "webgpu", backend: str | None = None) -> "Caller":
        identity = identify_device(environment, api)
        if backend == "opengl" and api == "webgpu":
            backend = "vulkan"
        return Caller(environment, api, replace(identity, backend=backend or identity.backend))

    def can_run(self, kernel: Kernel, params: Params, op: Operation, *, ran_here: bool = False) -> bool:
        """`ran_here` vouches for what a query cannot state, such as the size of a subgroup."""
        obstacle = kernel.obstacle(params, op, self.environment)
        if obstacle and ran_here:
            return obstacle == kernel.blueprint(Setting(**params), op).device_obstacle(self.environment)
        return obstacle is None

    @property
    def has_features(self) -> bool:
        device = self.environment.device(self.api)
        return bool(device and device.features)

    def with_webgpu(self, **changes: Any) -> "Caller":
        device = (self.environment.webgpu or WebGpu()).model_copy(update=changes)
        return replace(self, environment=self.environment.model_copy(update={"webgpu": device}))

    def granted_more(self) -> "Caller":
        """The same GPU, with the features and limits that a large desktop card grants."""
        device = self.environment.webgpu or WebGpu()
        limits = {name: max(value, device.limits.get(name, 0)) for name, value in _AMPLE_LIMITS.items()}
        return self.with_webgpu(features=[*device.features, *_AMPLE_FEATURES], limits=device.limits | limits)


UNKNOWN_GPU = Caller(Environment(webgpu=WebGpu()), "webgpu", Identity())
"""With core limits and no feature."""


def scopes(identity: Identity) -> Iterator[tuple[Match, dict[str, Any]]]:
    """Ever wider groups of devices. Software is never grouped with hardware."""
    if not identity.masked:
        yield "model", {"gpu": identity.slug}
    if identity.vendor not in ("unknown", "other"):
        vendor = {"vendor": identity.vendor, "software": identity.software}
        if identity.architecture:
            yield "architecture", {**vendor, "architecture": identity.architecture}
        yield "vendor", vendor


def group_name(match: Match, scope: dict[str, Any]) -> str:
    return ":".join([match, *(str(value) for name, value in scope.items() if name != "software")])
