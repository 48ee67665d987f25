"""Reads the store for one answer, asking nothing twice. No row outlives the answer, so none goes stale."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa

from webgemm.store import Store
from webgemm.store.schema import stale, summaries

_ANY_STALE = sa.select(stale.c.id).limit(1)


@cache
def _narrowed(query: sa.Select[Any], *columns: str) -> sa.Select[Any]:
    """Building a statement takes longer than running it, so each is built once, with its values left open."""
    return query.where(*(summaries.c[name] == sa.bindparam(name) for name in columns))


class Reader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[object, Sequence[Any]] = {}
        self._refreshed: list[dict[str, str]] = []
        self._holding = False
        self._connection: sa.Connection | None = None

    @contextmanager
    def holding_a_connection(self) -> Iterator["Reader"]:
        self._holding = True
        try:
            yield self
        finally:
            self._holding = False
            self._release()

    def _release(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def rows(self, query: sa.Executable, **values: Any) -> Sequence[Any]:
        key = query, frozenset(values.items())
        if key not in self._rows:
            self._connection = self._connection or self._store.database.read()
            try:
                self._rows[key] = self._connection.execute(query, values).all()
            finally:
                if not self._holding:
                    self._release()
        return self._rows[key]

    def summaries(self, query: sa.Select[Any], scope: Mapping[str, Any]) -> Sequence[Any]:
        """Runs a module's constant query on the summaries that have these values."""
        return self.rows(_narrowed(query, *sorted(scope)), **scope)

    def refresh(self, **scope: str) -> None:
        if self.rows(_ANY_STALE) and not any(done.items() <= scope.items() for done in self._refreshed):
            # A refresh takes a connection of its own. Requests that each wanted two could drain the pool.
            self._release()
            self._store.refresh(**scope)
            self._refreshed.append(scope)
