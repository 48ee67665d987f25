"""Hands the crowd's winners to the planner, as places to start a search."""

import sqlalchemy as sa

from webgemm.advice.best import Caller, starting_points
from webgemm.model import Environment, Shape
from webgemm.plans.protocol import Candidate, RunSettings
from webgemm.store import Store
from webgemm.store.derive import APIS

_OPERATIONS_ASKED = 6
_USUAL_SHAPE = Shape.cube(2048)


def known_winners(store: Store, environment: Environment, settings: RunSettings) -> list[Candidate]:
    operations = settings.operations([_USUAL_SHAPE], ("f32", "f16"))
    callers = [Caller.of(environment, api) for api in APIS if environment.device(api)]
    try:
        found = [
            Candidate(kernel=kernel.name, params=params)
            for op in operations[:: -(-len(operations) // _OPERATIONS_ASKED)]
            for caller in callers
            for kernel, params in starting_points(store, caller, op)
        ]
    except sa.exc.SQLAlchemyError:
        return []  # measuring needs no database
    return list({candidate.key: candidate for candidate in found}.values())
