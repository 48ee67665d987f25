"""A rendered kernel, as the data that a browser's executor runs.

The resources `a`, `b` and `c` are the caller's matrices; a program declares only its scratch.
"""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel


class Texture(BaseModel):
    width: int
    height: int
    format: str


class _Pass(BaseModel):
    label: str
    source: str
    preparation: bool = False
    """A pass that the literature leaves out of a kernel's time. It is timed all the same."""


class ComputePass(_Pass):
    """One dispatch of `main`, with `bindings[i]` at `@group(0) @binding(i)`."""

    bindings: list[str]
    groups: int


class UniformBlocks(BaseModel):
    """Cuts a pass into draws, each of which reads the next rows of an RGBA32F texture as uniform blocks."""

    texture: str
    count: int
    """Blocks a draw. They are named Block0, Block1 and so on."""
    rows: int
    """Rows of the targets that a draw covers."""


class DrawPass(_Pass):
    """One triangle over `targets`, with each of `inputs` bound to the sampler of that name."""

    inputs: list[str]
    targets: list[str]
    uniforms: UniformBlocks | None = None


class _Program(BaseModel):
    features: list[str] = []
    limits: dict[str, int] = {}
    textures: dict[str, Texture] = {}


class WebGpuProgram(_Program):
    api: Literal["webgpu"] = "webgpu"
    buffers: dict[str, int] = {}
    passes: list[ComputePass]


class WebGlProgram(_Program):
    """Matrices are RGBA textures, four columns a texel. C is read from `c_in` and drawn to `c`."""

    api: Literal["webgl2"] = "webgl2"
    passes: list[DrawPass]


class LibraryProgram(BaseModel):
    """A rival library's product. The page imports `module`, whose `open(program)` gives an executor."""

    api: Literal["library"] = "library"
    module: str
    options: dict[str, Any] = {}


Program = WebGpuProgram | WebGlProgram


def source_of(program: Program) -> str:
    """Every pass's shader, in the order they run."""
    return "\n".join(step.source for step in program.passes)


def shader_hash(program: Program) -> str:
    return hashlib.sha256(source_of(program).encode()).hexdigest()[:16]
