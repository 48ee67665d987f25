"""Lets other parts of the site add a section to a run's page."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI

from webgemm.model import Run
from webgemm.store import Store

PartialContext = Callable[[Store, Run], Any]


def add_run_partial(app: FastAPI, template: str, context: PartialContext) -> None:
    """The template is included with `part` set to what `context` returns, unless that is None."""
    app.state.run_partials = [*getattr(app.state, "run_partials", ()), (template, context)]


def run_partials(app: FastAPI, store: Store, run: Run) -> list[tuple[str, Any]]:
    parts = ((template, context(store, run)) for template, context in getattr(app.state, "run_partials", ()))
    return [(template, part) for template, part in parts if part is not None]
