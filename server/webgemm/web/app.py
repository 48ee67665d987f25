"""The whole site: the benchmark page, the stored runs, and what the crowd has found."""

import asyncio
import contextlib
import importlib
import logging
import pkgutil
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial

import sqlalchemy as sa
from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.middleware.gzip import GZipMiddleware

from webgemm import __version__, web
from webgemm.store import DEFAULT_URL, Store
from webgemm.web.crowd import pages, plotting, recommendations, run_pages, runs
from webgemm.web.crowd.winners import known_winners
from webgemm.web.failures import add_failures
from webgemm.web.hosting.guard import Guard
from webgemm.web.hosting.rates import Network
from webgemm.web.measuring.routes import add_measuring
from webgemm.web.wording import add_wording

# One upload is parsed while another commits. More would only take the GIL from readers and the writer.
_UPLOADS_AT_ONCE = 2
_IDLE_SECONDS = 1.0
_REST_PER_SECOND_WORKED = 9


async def _summarise_in_background(store: Store) -> None:
    """Readers refresh what they need themselves. This only keeps them from finding much to do."""
    while True:
        began = time.monotonic()
        try:
            busy = await run_in_threadpool(store.refresh_some)
        except sa.exc.SQLAlchemyError as error:
            logging.getLogger("uvicorn.error").error("could not summarise: %s", getattr(error, "orig", error))
            busy = False
        await asyncio.sleep(_REST_PER_SECOND_WORKED * (time.monotonic() - began) if busy else _IDLE_SECONDS)


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    summariser = asyncio.create_task(_summarise_in_background(app.state.store))
    yield
    summariser.cancel()
    app.state.store.close()


def _add_extensions(app: FastAPI) -> None:
    """Any module in this package can add routes or sections of a run's page by defining `extend(app)`."""
    for module in pkgutil.walk_packages(web.__path__, f"{web.__name__}."):
        if extend := getattr(importlib.import_module(module.name), "extend", None):
            extend(app)


def create_app(db: str = DEFAULT_URL, *, proxies: Sequence[Network] = ()) -> FastAPI:
    """`db` is an SQLAlchemy URL; `proxies` are the networks whose X-Forwarded-For is believed."""
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="webgemm", version=__version__, docs_url=None, redoc_url=None, lifespan=_lifespan)
    app.state.store = Store(db)
    app.state.upload_slots = asyncio.Semaphore(_UPLOADS_AT_ONCE)
    add_measuring(app)
    app.state.known_winners = partial(known_winners, app.state.store)
    for module in (runs, recommendations, pages, run_pages, plotting):
        app.include_router(module.router)
    _add_extensions(app)
    add_wording()
    add_failures(app)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Guard, proxies=proxies)
    return app
