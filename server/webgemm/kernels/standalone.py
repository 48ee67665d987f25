"""A kernel as text to take away: its shader source, an ES module that needs nothing else, or GLSL compute."""

import json
import re
from collections.abc import Callable

from pydantic.alias_generators import to_camel

from webgemm.errors import choose
from webgemm.kernels.declaration import Kernel
from webgemm.kernels.families.classic.glsl import compute_shader
from webgemm.kernels.templates import render_shader
from webgemm.model import CORE_LIMITS, Operation, Params, WebGpuProgram
from webgemm.model.program import source_of
from webgemm.resources import STATIC


def without_jsdoc(module: str) -> str:
    """Nor the word `export`, so that it can be part of another module."""
    return re.sub(r"/\*\*.*?\*/\s*|^export ", "", module, flags=re.DOTALL | re.MULTILINE)


def embedded_runtime(name: str) -> str:
    return without_jsdoc((STATIC / "runtime" / f"{name}.js").read_text(encoding="utf-8"))


def _template_text(source: str) -> str:
    """Escapes what a JavaScript template literal would act on."""
    return re.sub(r"[\\`]|\$(?=\{)", r"\\\g<0>", source)


def _source(kernel: Kernel, params: Params, op: Operation) -> str:
    return source_of(kernel.render(params, op))


def _module(kernel: Kernel, params: Params, op: Operation) -> str:
    program = kernel.render(params, op)
    runtime = "webgpu" if isinstance(program, WebGpuProgram) else "webgl"
    limits = {name: needed for name, needed in program.limits.items() if needed > CORE_LIMITS.get(name, 0)}
    context = {"kernel": kernel, "op": op, "program": program.model_dump(), "limits": limits}
    helpers = {"json": json.dumps, "escaped": _template_text, "camel": to_camel}
    return f"{render_shader(f'module_{runtime}.js.j2', context | helpers)}\n{embedded_runtime(runtime)}"


FORMATS: dict[str, Callable[[Kernel, Params, Operation], str]] = {
    "source": _source,
    "js": _module,
    "glsl": compute_shader,
}


def media_type(form: str) -> str:
    """Browsers import a module only if it is served as JavaScript."""
    return "text/javascript" if choose("format", form, FORMATS) == "js" else "text/plain"


def export_kernel(kernel: Kernel, params: Params, op: Operation, form: str = "source") -> str:
    return FORMATS[choose("format", form, FORMATS)](kernel, params, op)
