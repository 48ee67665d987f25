"""Connections, transactions and migrations: all that differs between SQLite and PostgreSQL."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from pydantic_core import from_json, to_json
from sqlalchemy.dialects import postgresql, sqlite

from webgemm.errors import InputError
from webgemm.store.schema import state

DEFAULT_URL = "sqlite:///runs/webgemm.db"

UNAVAILABLE = (sa.exc.OperationalError, sa.exc.TimeoutError)
"""What is raised when a database is locked, full or down."""

_BUSY_SECONDS = 60
_READ_SECONDS = 5
_FAILING_SECONDS = 0.02
_PROBE_BYTES = 2**17
_POOL_SIZE = 10
_ADVISORY_LOCK = int.from_bytes(b"webgemm")
_SQLITE_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON")


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            f"the database must be a URL, such as {DEFAULT_URL} or postgresql://user@host/name"
        ) from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError(f"the database must be SQLite or PostgreSQL, not {url.get_backend_name()}")
    return url


def _in_memory(url: sa.URL) -> bool:
    return url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:")


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `Database.write` begins transactions itself
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _engine(url: sa.URL) -> sa.Engine:
    options: dict[str, Any] = {
        "json_serializer": lambda value: to_json(value).decode(),
        "json_deserializer": from_json,
        "hide_parameters": True,
        "poolclass": sa.QueuePool,
        "pool_size": _POOL_SIZE,
        "max_overflow": 0,
        "pool_timeout": _READ_SECONDS,
    }
    if url.get_backend_name() == "postgresql":
        url = url.set(query={"connect_timeout": str(_READ_SECONDS), **url.query})
        return sa.create_engine(url, pool_pre_ping=True, **options)
    if _in_memory(url):
        options["pool_size"] = 1  # each connection to memory would be a database of its own
    else:
        Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(
        url, connect_args={"timeout": _READ_SECONDS, "check_same_thread": False}, **options
    )
    sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine


def cause_of(error: Exception) -> str:
    """The driver's own words, without the statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


class Database:
    """With `create` off, it is an error that there is no webgemm database at `url`."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        parsed = _parse(url)
        self._sqlite = parsed.get_backend_name() == "sqlite"
        self.in_memory = _in_memory(parsed)
        self.patience_s: float = _BUSY_SECONDS
        """How long a write waits for others."""
        self._failing = False
        # SQLite has one writer, and makes the others poll. Threads queue here instead.
        self._writer = threading.Lock()
        absent = InputError(f"there is no webgemm database at {parsed}; check --db")
        try:
            if self._sqlite and not (create or Path(parsed.database or "").is_file()):
                raise absent
            self.engine = _engine(parsed)
            with self.read() as connection:
                revision = MigrationContext.configure(connection).get_current_revision()
            if not (create or revision):
                raise absent
            self._migrate(revision)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise InputError(f"no database driver ({error}); install webgemm[postgres]") from None
        except CommandError:
            raise InputError(f"{parsed} was written by a newer webgemm; upgrade webgemm") from None
        except (sa.exc.DBAPIError, OSError) as error:
            raise InputError(f"cannot open the database {parsed}: {cause_of(error)}") from None

    def read(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def write(self, *, alone: bool = False, patience_s: float | None = None) -> Iterator[sa.Connection]:
        """A transaction. Those that ask to be `alone` take turns, across all workers.

        After one has failed the next hardly waits, so that requests cannot pile up behind a fault.
        """
        seconds = _FAILING_SECONDS if self._failing else patience_s or self.patience_s
        try:
            with (
                self._begin_sqlite(seconds)
                if self._sqlite
                else self._begin_postgres(seconds, alone) as opened
            ):
                yield opened
        except UNAVAILABLE:
            # One who chose to wait only briefly has not shown that there is a fault.
            self._failing = self._failing or patience_s is None
            raise
        self._failing = False

    @contextmanager
    def _begin_sqlite(self, seconds: float) -> Iterator[sa.Connection]:
        deadline = time.monotonic() + seconds
        if not self._writer.acquire(timeout=seconds):
            raise sa.exc.TimeoutError("database is locked")
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1e3 * (deadline - time.monotonic()):.0f}")
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _READ_SECONDS}")
                yield connection
        finally:
            self._writer.release()

    @contextmanager
    def _begin_postgres(self, seconds: float, alone: bool) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = {1e3 * seconds:.0f}")
            if alone:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection

    def check_writable(self) -> None:
        """Raises what an upload would meet. After a fault it takes as much room as one."""
        probe = {"name": secrets.token_hex(), "value": " " * _PROBE_BYTES * self._failing}
        with self.write() as connection:
            connection.execute(state.insert(), probe)
            connection.execute(state.delete().filter_by(name=probe["name"]))

    def insert_if_new(self, table: sa.Table) -> sa.Insert:
        insert = sqlite.insert(table) if self._sqlite else postgresql.insert(table)
        return insert.on_conflict_do_nothing()

    def _migrate(self, revision: str | None) -> None:
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
        )
        if revision == ScriptDirectory.from_config(config).get_current_head():
            return
        with self.write(alone=True) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
