"""Draws the profile card of a run that has just finished. It needs no database."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from webgemm.model import Run
from webgemm.reports.profile.views import card_html

router = APIRouter(include_in_schema=False)


@router.post("/profile-card")
def draw_card(run: Run) -> Response:
    """Stores nothing. The reply is empty for a run with no probes."""
    return HTMLResponse(card_html(run) or "")
