"""The view of a `ladder` or `sizes` run, for the benchmark page and for a stored run's page."""

from fastapi import APIRouter, FastAPI
from fastapi.responses import HTMLResponse

from webgemm.model import Run
from webgemm.reports.ladder.view import ladder_view
from webgemm.web.crowd.partials import add_run_partial

router = APIRouter()


@router.post("/api/views/ladder", response_class=HTMLResponse, include_in_schema=False)
def draw_ladder(run: Run) -> str:
    """Draws a run without storing it."""
    return ladder_view(run) or ""


def extend(app: FastAPI) -> None:
    add_run_partial(app, "_ladder.html", lambda store, run: ladder_view(run))
