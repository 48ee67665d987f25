"""The types that every other layer shares."""

from webgemm.model.environment import CORE_LIMITS, Environment, MatrixConfig, WebGl, WebGpu
from webgemm.model.operation import PRECISIONS, Operation, Precision, Shape
from webgemm.model.program import (
    ComputePass,
    DrawPass,
    LibraryProgram,
    Program,
    Texture,
    UniformBlocks,
    WebGlProgram,
    WebGpuProgram,
)
from webgemm.model.run import (
    FORMAT,
    METHOD_VERSION,
    NATIVE,
    RIVALS,
    Api,
    Params,
    Probe,
    Result,
    Run,
    Status,
    Value,
)

__all__ = [
    "CORE_LIMITS",
    "FORMAT",
    "METHOD_VERSION",
    "NATIVE",
    "PRECISIONS",
    "RIVALS",
    "Api",
    "ComputePass",
    "DrawPass",
    "Environment",
    "LibraryProgram",
    "MatrixConfig",
    "Operation",
    "Params",
    "Precision",
    "Probe",
    "Program",
    "Result",
    "Run",
    "Shape",
    "Status",
    "Texture",
    "UniformBlocks",
    "Value",
    "WebGl",
    "WebGlProgram",
    "WebGpu",
    "WebGpuProgram",
]
