"""The types that every other layer shares."""

from webgemm.model.environment import CORE_LIMITS, Environment, MatrixConfig, WebGl, WebGpu
from webgemm.model.operation import (
    BLAS_FIELDS,
    OPERATION_FIELDS,
    PRECISIONS,
    Operation,
    Precision,
    Shape,
    Variant,
)
from webgemm.model.program import (
    ComputePass,
    DrawPass,
    LibraryProgram,
    Problem,
    Program,
    Texture,
    UniformBlocks,
    WebGlProgram,
    WebGpuProgram,
)
from webgemm.model.result import METHOD_VERSION, NATIVE, RIVALS, Api, Params, Result, Status, Value
from webgemm.model.run import FORMAT, Probe, Run
from webgemm.model.tensors import Tensor

__all__ = [
    "BLAS_FIELDS",
    "CORE_LIMITS",
    "FORMAT",
    "METHOD_VERSION",
    "NATIVE",
    "OPERATION_FIELDS",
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
    "Problem",
    "Program",
    "Result",
    "Run",
    "Shape",
    "Status",
    "Tensor",
    "Texture",
    "UniformBlocks",
    "Value",
    "Variant",
    "WebGl",
    "WebGlProgram",
    "WebGpu",
    "WebGpuProgram",
]
