"""Draws runs for the benchmark page. Nothing is stored."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from webgemm.model import Run
from webgemm.model.files import parse_run
from webgemm.model.json_limits import decode_json
from webgemm.reports.ladder.view import ladder_view
from webgemm.reports.profile.views import card_html
from webgemm.reports.run.drawing import Drawing
from webgemm.reports.run.view import Phase, RunView

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


async def _posted_run(request: Request) -> Run:
    """FastAPI would validate the body on the event loop, and hold up every other request."""
    body = await request.body()
    return await run_in_threadpool(lambda: parse_run(decode_json(body), "the body"))


PostedRun = Annotated[Run, Depends(_posted_run)]


@router.post("/api/views/run")
def draw_run(run: PostedRun, phase: Phase = "finished") -> str:
    """Each element of the reply takes the place of the one with its id."""
    drawing = Drawing(RunView(run, phase), "benchmark")
    return drawing.render("headline") + drawing.render("findings")


@router.post("/api/views/ladder")
def draw_ladder(run: PostedRun) -> str:
    return ladder_view(run) or ""


@router.post("/profile-card")
def draw_card(run: PostedRun) -> str:
    return card_html(run) or ""
