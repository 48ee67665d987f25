"""What GPU profiles add to a site that stores runs: a card on a run's page, and a start for masked GPUs."""

from functools import partial

import sqlalchemy as sa
from fastapi import FastAPI

from webgemm.advice.lookalike import lookalike_starts
from webgemm.model import Shape
from webgemm.plans.protocol import MAX_KNOWN_WINNERS, Candidate, PlanRequest
from webgemm.reports.profile.views import card_html
from webgemm.store import Store
from webgemm.web.crowd.partials import add_run_partial

_OPERATIONS_ASKED = 2
_USUAL_SHAPE = Shape.cube(2048)


def with_lookalikes(store: Store, request: PlanRequest) -> PlanRequest:
    """Puts the winners of GPUs with the same profile first among a masked GPU's starting points.

    Only between the probes and the first trial: from then on the session must stand, for a search to replay.
    """
    session = request.session
    if session is None or request.history or not request.probes or session.settings.plan == "profile":
        return request
    operations = session.settings.operations([_USUAL_SHAPE], ("f32", "f16"))[:_OPERATIONS_ASKED]
    try:
        found = lookalike_starts(store, request.environment, request.probes, operations)
    except sa.exc.SQLAlchemyError:
        return request  # measuring needs no database
    starts = [
        *(Candidate(kernel=kernel.name, params=params) for kernel, params in found),
        *session.known_winners,
    ]
    distinct = list({candidate.key: candidate for candidate in starts}.values())[:MAX_KNOWN_WINNERS]
    return request.model_copy(update={"session": session.model_copy(update={"known_winners": distinct})})


def extend(app: FastAPI) -> None:
    add_run_partial(app, "_profile.html", lambda store, run: card_html(run))
    app.state.refine_request = partial(with_lookalikes, app.state.store)
