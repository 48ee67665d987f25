"""Draws runs for the benchmark page. Nothing is stored."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from webgemm.model import Run
from webgemm.reports.ladder.view import ladder_view
from webgemm.reports.profile.views import card_html
from webgemm.reports.run.drawing import Drawing
from webgemm.reports.run.view import Phase, RunView

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


@router.post("/api/views/run")
def draw_run(run: Run, phase: Phase = "finished") -> str:
    """Each element of the reply takes the place of the one with its id."""
    drawing = Drawing(RunView(run, phase), "benchmark")
    return drawing.render("headline") + drawing.render("findings")


@router.post("/api/views/ladder")
def draw_ladder(run: Run) -> str:
    return ladder_view(run) or ""


@router.post("/profile-card")
def draw_card(run: Run) -> str:
    return card_html(run) or ""
