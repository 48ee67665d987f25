"""What a browser says of its GPU. Each API is described apart, since they can run on different devices."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from webgemm.model.keeping import Note, Open

Name = Annotated[str, Field(max_length=100)]
Text = Annotated[str, Field(max_length=1000)]
Limits = Annotated[dict[Name, Annotated[int, Field(ge=0, le=2**64)]], Field(max_length=200)]

CORE_LIMITS = {
    "maxBufferSize": 2**28,
    "maxStorageBufferBindingSize": 2**27,
    "maxComputeWorkgroupStorageSize": 16384,
    "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupSizeX": 256,
    "maxTextureDimension2D": 8192,
}
"""What every WebGPU device grants, of the limits that kernels can meet."""


class MatrixConfig(Open):
    """One entry of `adapter.info.subgroupMatrixConfigs`."""

    component: Name
    result: Name
    m: int
    n: int
    k: int


class _Device(Open):
    idle_ms: Note[StrictFloat] = Field(default=None, description="a round trip to the GPU with no work in it")
    clock_step_ms: Note[StrictFloat] = Field(default=None, description="the wall clock's smallest move")
    coarse_clock: Note[StrictBool] = Field(
        default=None, description="those two call for fewer, longer samples"
    )
    memory_budget: Note[StrictInt] = Field(
        default=None, description="bytes that a run may use, as on a phone"
    )

    @property
    def grain_ms(self) -> float:
        """By how much a reading of the wall clock can be out."""
        return (self.idle_ms or 0) + (self.clock_step_ms or 0)


class WebGpu(_Device):
    vendor: Text | None = ""
    architecture: Text | None = ""
    device: Text | None = ""
    description: Text | None = ""
    software: bool = False
    features: list[Name] = Field(default=[], max_length=200)
    limits: Limits = {}
    subgroup_min: int | None = None
    subgroup_max: int | None = None
    matrix_configs: list[MatrixConfig] = Field(default=[], max_length=200)
    feature_level: Note[StrictStr] = Field(default=None, description="core, or compatibility")
    prodded: Note[StrictBool] = Field(default=None, description="empty submits made it notice work sooner")
    lanes_in_order: Note[StrictBool] = Field(default=None, description="lanes follow local_invocation_index")


class WebGl(_Device):
    renderer: Text | None = ""
    vendor: Text | None = ""
    software: bool = False
    features: list[Name] = Field(default=[], max_length=200, description="the extensions that kernels use")
    limits: Limits = {}


class Environment(Open):
    webgl: WebGl | None = None
    webgpu: WebGpu | None = None
    missing: dict[Name, Text] = Field(default={}, max_length=10, description="why an API is absent")
    browser: Text | None = Field(default=None, description="name and major version, never the user agent")
    browser_version: Note[StrictStr] = Field(default=None, description="in full, such as 141.0.7390.37")
    flags: list[Text] = Field(default=[], max_length=100, description="the flags a sweep gave the browser")

    def device(self, api: str) -> WebGpu | WebGl | None:
        return {"webgpu": self.webgpu, "webgl2": self.webgl}.get(api)
