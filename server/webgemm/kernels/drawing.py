"""What the WebGL2 kernels share: texture formats, and the passes around a product's own."""

from collections.abc import Sequence

from webgemm.kernels.blueprint import Draw
from webgemm.kernels.operands import Operand
from webgemm.model import Operation, Texture
from webgemm.model.tensors import ceil_div


def stored_format(op: Operation) -> str:
    return "rgba32f" if op.precision == "f32" else "rgba16f"


def sums_format(op: Operation) -> str:
    """Sums that are still to be scaled must not be rounded to f16 twice."""
    return "rgba32f" if op.alpha != 1 or op.beta else stored_format(op)


def old_c(op: Operation) -> list[str]:
    return ["c_in"] if op.beta else []


def laid_out(
    op: Operation, *wanted: tuple[Operand, bool]
) -> tuple[list[str], list[Draw], dict[str, Texture]]:
    """The texture that holds each operand along K or not, as asked, and the passes that transpose for it."""
    names, passes, textures = [], [], {}
    for source, along_k in wanted:
        if source.along_k == along_k:
            names.append(source.name)
            continue
        target = Operand(f"{source.name}_transposed", source.outer, source.depth, along_k)
        names.append(target.name)
        textures[target.name] = Texture(
            width=ceil_div(target.columns, 4), height=target.rows, format=stored_format(op)
        )
        passes.append(
            Draw(
                label=f"transpose {source.name.upper()}",
                template="glsl_compute/webgl_transpose.frag.j2",
                context={"source": source},
                inputs=[source.name],
                targets=[target.name],
                preparation=True,
            )
        )
    return names, passes, textures


def gather(op: Operation, template: str, targets: Sequence[str], size: Texture) -> Draw:
    """The pass that joins a product's render targets into C."""
    return Draw(
        label="gather",
        template=f"glsl_compute/{template}.frag.j2",
        context={"size": size, "parts": targets},
        inputs=[*targets, *old_c(op)],
        targets=["c"],
    )
