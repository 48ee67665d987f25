"""The pages that show one stored run, or two side by side."""

from collections import Counter
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from webgemm.crowd.standing import standings
from webgemm.model import Run
from webgemm.reports import charts
from webgemm.store import Store
from webgemm.web.crowd.dependencies import StoreDep, no_such_run, read_run_id
from webgemm.web.crowd.partials import run_partials
from webgemm.web.crowd.viewing import identities, lines_by_operation, pair_up
from webgemm.web.templating import page
from webgemm.web.wording import brief

router = APIRouter(include_in_schema=False)

_OPERATIONS_CHARTED = 4
_ROWS_SHOWN = 300

RunReference = Annotated[str, Query(max_length=1000)]


def _stored(store: Store, reference: str) -> Run:
    """`reference` is a run's id, or the address of its page."""
    run = store.get(read_run_id(reference.strip().partition("#")[0].rstrip("/").rpartition("/")[2]))
    if run is None:
        raise no_such_run()
    return run


@router.get("/runs/{run_id}")
def run_page(request: Request, store: StoreDep, run_id: str) -> Response:
    run = _stored(store, run_id)
    lines = lines_by_operation(run)
    # A lone figure needs no chart, nor does each of the many operations that some plans span.
    charted = {op: found for op, found in lines.items() if len(found) > 1}
    if not 1 <= len(charted) <= _OPERATIONS_CHARTED:
        charted = dict(islice(lines.items(), 1))
    sections = [
        {
            "op": op,
            "lines": found[:_ROWS_SHOWN],
            "results": charts.results_chart(run, op),
            "search": charts.search_chart(run, op),
            "samples": charts.samples_chart(found[0].result),
        }
        for op, found in charted.items()
    ]
    others = [line for op, found in lines.items() if op not in charted for line in found]
    return page(
        request,
        "run.html",
        run=run,
        devices=identities(run),
        standings=standings(store, run.id),
        partials=run_partials(request.app, store, run),
        sections=sections,
        others=others[:_ROWS_SHOWN],
        left_out=len(others[_ROWS_SHOWN:]) + sum(len(found[_ROWS_SHOWN:]) for found in charted.values()),
        statuses=Counter(result.status for result in run.results),
        failures=[result for result in run.results if result.status not in ("ok", "unsupported")][
            :_ROWS_SHOWN
        ],
    )


@router.get("/compare")
def compare_page(request: Request, store: StoreDep, a: RunReference = "", b: RunReference = "") -> Response:
    if not (a.strip() and b.strip()):
        return page(request, "compare.html", a=a, b=b, sides=[])
    runs = _stored(store, a), _stored(store, b)
    pairs = pair_up(*runs)[:_ROWS_SHOWN]
    shared = [
        (f"{pair.first.kernel}\n{brief(pair.op)}", pair.first, pair.second)
        for pair in pairs
        if pair.first and pair.second
    ]
    return page(
        request,
        "compare.html",
        a=a,
        b=b,
        sides=[(run, identities(run)) for run in runs],
        pairs=pairs,
        chart=charts.pairs_chart(shared, ("Run A", "Run B")) if shared else None,
    )
