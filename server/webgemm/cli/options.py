"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo

from webgemm.model import Variant

Browser = Annotated[
    str | None,
    typer.Option(help="The Chromium to use; else WEBGEMM_BROWSER, the PATH, then Playwright's own."),
]
Flags = Annotated[list[str] | None, typer.Option("--flag", help="Add a browser flag; repeatable.")]
VisitorFlags = Annotated[
    bool, typer.Option("--visitor-flags", help="Unlock nothing that an ordinary visitor's browser lacks.")
]
RequireHardware = Annotated[
    bool, typer.Option("--require-hardware", help="Exit with 4 if an API is missing or runs in software.")
]


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    switch = field.annotation is bool
    # The model judges a choice, so that every door refuses a wrong one in the same words.
    choices = ", ".join(map(str, get_args(field.annotation)))
    kind: Any = str if choices else field.annotation
    about = f"{field.description} One of: {choices}." if choices else field.description
    usual = not switch and str(field.default).removesuffix(".0")
    option = typer.Option(f"--{name.replace('_', '-')}", help=about, show_default=usual)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_variant_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command a flag for each field of a `Variant`. Those that are typed arrive in its `variant`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        typed = {name: given.pop(name) for name in Variant.model_fields}
        command(**given, variant={name: value for name, value in typed.items() if value is not None})

    own = [param for param in inspect.signature(command).parameters.values() if param.name != "variant"]
    params = [*own, *(_flag(name, field) for name, field in Variant.model_fields.items())]
    gathered.__signature__ = inspect.Signature(params)  # type: ignore[attr-defined]
    gathered.__annotations__ = {param.name: param.annotation for param in params}
    return gathered
