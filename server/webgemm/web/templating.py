"""Renders pages, with every value escaped."""

from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from fastapi.templating import Jinja2Templates

from webgemm.gpus import BACKEND_FAMILIES, backend_family
from webgemm.reports import charts
from webgemm.reports.run.drawing import assets
from webgemm.reports.wording import FILTERS
from webgemm.store.summaries import QUORUM

TEMPLATES = Jinja2Templates(directory=Path(__file__).parent / "templates")
TEMPLATES.env.autoescape = True
TEMPLATES.env.globals.update(QUORUM=QUORUM, charts=charts, run_assets=assets)
TEMPLATES.env.filters.update(
    FILTERS,
    percent=lambda share: f"{share:.0%}",
    backend_name=lambda backend: BACKEND_FAMILIES.get(backend_family(backend), "Unknown"),
)


def page(request: Request, template: str, status_code: int = 200, **context: Any) -> HTMLResponse:
    context["storing"] = request.app.state.store is not None
    return TEMPLATES.TemplateResponse(request, template, context, status_code=status_code)
