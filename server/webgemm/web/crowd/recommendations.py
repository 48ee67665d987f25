"""The JSON routes that answer from the whole crowd."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from webgemm.advice.best import Recommendation, recommend
from webgemm.advice.ship import Shipment
from webgemm.advice.table import offline_table
from webgemm.crowd.dossier import Dossier, dossier
from webgemm.crowd.leaderboard import Leaderboard, leaderboard
from webgemm.web.crowd.dependencies import StoreDep, json_reply, no_such_gpu
from webgemm.web.crowd.queries import BestQuery, LeaderboardQuery, ShipQuery

router = APIRouter(prefix="/api")


@router.get("/leaderboard", response_model=Leaderboard)
def get_leaderboard(store: StoreDep, query: Annotated[LeaderboardQuery, Query()]) -> Response:
    """GPUs ranked by the median of their runs."""
    return json_reply(leaderboard(store, query.filters(store)))


@router.get("/best", response_model=Recommendation)
def get_best(store: StoreDep, query: Annotated[BestQuery, Query()]) -> Response:
    """The kernel setting to use on a GPU."""
    return json_reply(recommend(store, query.caller(), query.operation()))


@router.get("/gpus/{gpu}", response_model=Dossier)
def get_gpu(store: StoreDep, gpu: str) -> Response:
    """One GPU's figures, winners and latest runs."""
    if found := dossier(store, gpu):
        return json_reply(found)
    raise no_such_gpu()


@router.get("/ship", response_model=Shipment)
def get_ship(store: StoreDep, query: Annotated[ShipQuery, Query()]) -> Response:
    """The one setting that does best over several GPUs."""
    return json_reply(query.answer(store))


@router.get("/table.json")
def get_table(store: StoreDep) -> Response:
    """Every recommendation, for /static/crowd/lookup.js to read offline."""
    return json_reply(offline_table(store))
