"""Puts a site together. A module under `web` adds routes by naming a `router`."""

import mimetypes

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from webgemm.discovery import declared
from webgemm.kernels import Catalogue, kernels
from webgemm.resources import STATIC
from webgemm.store import Store
from webgemm.web.failures import add_failures
from webgemm.web.isolation import Isolation


def add_routes(app: FastAPI, store: Store | None, catalogue: Catalogue | None = None) -> None:
    """Without a store, only those that measure."""
    app.state.store = store
    app.state.catalogue = catalogue or kernels()
    for router in declared("webgemm.web" if store else "webgemm.web.measuring", "router"):
        app.include_router(router)
    # Windows' registry can map .js to text/plain, which browsers refuse for modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=STATIC), name="static")
    add_failures(app)
    app.add_middleware(Isolation)
