"""`webgemm kernels` and `webgemm shader`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from webgemm.cli.options import with_variant_flags
from webgemm.errors import InputError, choose, quoted
from webgemm.kernels import find_kernel, kernels
from webgemm.kernels.families.classic.clblast_line import (
    KERNEL_OF_FORM,
    ClblastSetting,
    is_clblast_line,
    read_clblast_line,
)
from webgemm.kernels.families.classic.glsl import GLSL_KERNELS
from webgemm.kernels.standalone import FORMATS, export_kernel
from webgemm.model import Operation, Result
from webgemm.model.files import load_run
from webgemm.plans.settings import typed_operation

_LONGEST_LINE = 2**16


def list_kernels(
    name: Annotated[str | None, typer.Argument(help="Show this kernel's parameters and presets.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the kernels."""
    chosen = [find_kernel(name)] if name else list(kernels().values())
    if as_json:
        typer.echo(json.dumps([kernel.describe() for kernel in chosen], indent=1))
        return
    console = Console(markup=False, highlight=False)
    table = Table("Kernel", "API", "Precisions", "What it does", box=None)
    table.columns[0].no_wrap = True
    for kernel in chosen:
        table.add_row(kernel.name, kernel.api, " ".join(kernel.precisions), kernel.summary)
    console.print(table)
    if name and chosen[0].credit:
        console.print(f"\n Credit: {chosen[0].credit}")
    if name and chosen[0].params:
        table = Table("Parameter", "Values", "Default", "Meaning", box=None)
        for param in chosen[0].params:
            table.add_row(param.name, " ".join(map(str, param.values)), str(param.default), param.about)
        console.print("", table, f"\n Presets: {', '.join(chosen[0].presets) or 'none'}")


def _winner(path: Path, op: Operation, kernel: str | None) -> Result:
    run = load_run(path)
    run.results = [result for result in run.results if kernel in (None, result.kernel)]
    # The same shape under other factors or transposes is the next best guide.
    alike = [
        other for other in run.operations() if (other.shape, other.precision) == (op.shape, op.precision)
    ]
    for measured in sorted(alike, key=lambda other: other != op):
        if winner := run.winner(measured, None if kernel else "webgpu"):
            return winner
    held = ", ".join(map(str, run.operations())) or "no published figure"
    raise InputError(f"{path} has no {kernel or 'WebGPU'} winner for {op}; it has {held}")


def _standard_input() -> str:
    data = sys.stdin.buffer.read(_LONGEST_LINE)
    if not (text := data.decode(json.detect_encoding(data), errors="replace").strip()):
        raise InputError("standard input is empty; it should hold a CLBlast line")
    return text


def _name_and_line(words: list[str]) -> tuple[str | None, list[str]]:
    """A line that was pasted without quotes arrives as many words, which may follow a kernel's name."""
    if not is_clblast_line(" ".join(words)):
        if len(words) > 1:
            raise InputError(f"give one kernel, and its parameters with --set; {quoted(words[1])} is extra")
        return next(iter(words), None), []
    named = words[0].lower().replace("_", "-") in kernels()
    return (words[0], words[1:]) if named else (None, words)


def _clblast_setting(kernel: str | None, pasted: list[str]) -> ClblastSetting | None:
    if not pasted:
        return None
    name = find_kernel(kernel).name if kernel else KERNEL_OF_FORM[0]
    if name not in KERNEL_OF_FORM:
        raise InputError(f"CLBlast's names set {' or '.join(KERNEL_OF_FORM)}, not {name}")
    setting = read_clblast_line(" ".join(pasted), name)
    setting.require_within(kernels()[setting.kernel].space)
    return setting


@with_variant_flags
def shader(
    shape: Annotated[str, typer.Option(help="MxNxK, or one size for a cube.")],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KERNEL]",
            help="A kernel (tiled by default), or a line from CLBlast's tuner; - reads standard input.",
        ),
    ] = None,
    precision: Annotated[str | None, typer.Option(help="f32 (the default), f16 or f16acc.")] = None,
    assignments: Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE; repeatable.")] = None,
    preset: Annotated[str | None, typer.Option(help="Start from one of the kernel's presets.")] = None,
    run: Annotated[Path | None, typer.Option("--from", help="Start from this run file's winner.")] = None,
    form: Annotated[str, typer.Option("--format", help=f"One of: {', '.join(FORMATS)}.")] = "source",
    *,
    variant: dict[str, Any],
) -> None:
    """Print a kernel: as shader source, as a standalone module, or as GLSL ES compute."""
    if run and preset:
        raise InputError("give --from or --preset, not both")
    kernel, pasted = _name_and_line([_standard_input() if word == "-" else word for word in words or []])
    ours = [text for text in assignments or [] if not is_clblast_line(text)]
    clblast = _clblast_setting(kernel, pasted + [text for text in assignments or [] if text not in ours])
    if clblast:
        kernel, precision = clblast.kernel, precision or clblast.precision

    precision = "f32" if precision is None else precision
    op = typed_operation(shape, precision, **variant)
    form = choose("format", form, FORMATS)
    winner = _winner(run, op, kernel and find_kernel(kernel).name) if run else None
    usual = GLSL_KERNELS[-1] if form == "glsl" else "tiled"
    family = find_kernel(winner.kernel if winner else kernel or usual)
    base = winner.params if winner else family.preset(preset) if preset else {}
    params = family.resolve_typed(ours, {**base, **(clblast.params if clblast else {})})
    typer.echo(export_kernel(family, params, op, form), nl=False)


def register(app: typer.Typer) -> None:
    app.command("kernels")(list_kernels)
    app.command()(shader)
