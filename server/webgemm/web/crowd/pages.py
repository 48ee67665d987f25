"""The pages that show the whole crowd: the leaderboard, a GPU, and which kernel to ship."""

from collections import defaultdict
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from webgemm.advice.ship import commonest_gpus
from webgemm.crowd.dossier import Dossier, dossier
from webgemm.crowd.leaderboard import Filters, common_shapes, leaderboard
from webgemm.gpus import BACKEND_FAMILIES
from webgemm.model import PRECISIONS, Shape
from webgemm.reports.charts import Axis, Point, Series, plot
from webgemm.reports.wording import api_name, brief
from webgemm.store.derive import APIS
from webgemm.web.crowd.dependencies import StoreDep, no_such_gpu
from webgemm.web.crowd.queries import LeaderboardQuery, ShipQuery
from webgemm.web.templating import page

router = APIRouter(include_in_schema=False)

_CHOICES: dict[str, Any] = {
    "apis": {api: api_name(api) for api in APIS},
    "backends": {"": "Any", **BACKEND_FAMILIES},
    "precisions": {precision: precision for precision in PRECISIONS},
}


@router.get("/leaderboard")
def leaderboard_page(
    request: Request, store: StoreDep, query: Annotated[LeaderboardQuery, Query()]
) -> Response:
    filters = query.filters(store)
    board = leaderboard(store, filters)
    shapes = [*common_shapes(store, filters.api, filters.precision), *filter(None, [filters.shape])]
    offered = {"": "Any", **{str(shape): brief(shape) for shape in shapes}}

    def address(offset: int) -> str:
        return "?" + urlencode(query.model_dump(exclude_defaults=True) | {"offset": max(0, offset)})

    return page(
        request,
        "leaderboard.html",
        board=board,
        filters=filters,
        filtered=filters != Filters(),
        shapes=offered,
        earlier=filters.offset and address(filters.offset - filters.limit),
        later=board.more and address(filters.offset + filters.limit),
        **_CHOICES,
    )


def _sizes_chart(gpu: Dossier) -> str | None:
    """Square products only, and only if some series spans two sizes."""
    series = defaultdict(list)
    for figure in (item.figure for item in gpu.measured):
        shape = Shape.parse(figure.shape)
        if shape.m == shape.n == shape.k and not (figure.variant or figure.flagged):
            name = (
                f"{api_name(figure.api)} {figure.precision} {BACKEND_FAMILIES.get(figure.backend or '', '')}"
            )
            series[name.strip()].append(Point(shape.m, figure.median, (figure.q1, figure.q3)))
    if all(len(points) < 2 for points in series.values()):
        return None
    curves = [Series(name, points) for name, points in series.items()]
    return plot("Median GFLOPS, with quartiles", curves, Axis("N, for N×N×N", log=2))


@router.get("/gpus/{gpu}")
def gpu_page(request: Request, store: StoreDep, gpu: str) -> Response:
    if found := dossier(store, gpu):
        return page(request, "gpu.html", gpu=found, chart=_sizes_chart(found))
    raise no_such_gpu()


@router.get("/ship")
def ship_page(request: Request, store: StoreDep, query: Annotated[ShipQuery, Query()]) -> Response:
    shipment = query.answer(store)
    offered = commonest_gpus(store, query.read_api(), query.read_precision())
    names = {figure.gpu: figure.name for figure in (*offered, *shipment.gpus)}
    return page(
        request, "ship.html", shipment=shipment, query=query, op=query.operation(), names=names, **_CHOICES
    )
