"""Fills the load script's databases."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor

import sqlalchemy as sa

from scripts.load_runs import made_up_run
from webgemm.model import Run
from webgemm.store import Store, schema

SEEDED_RESULTS = 20
COPIES = 10

_BATCH = 250


def count(store: Store, table: sa.Table) -> int:
    return int(store.rows(sa.select(sa.func.count()).select_from(table))[0][0])


def _store_batch(urls: tuple[str, ...], seeds: range) -> None:
    runs = [Run.model_validate(made_up_run(seed, SEEDED_RESULTS)) for seed in seeds]
    for url in urls:
        with Store(url) as store:
            store.add_all(runs)


def _multiply(store: Store) -> None:
    """Copies every run and its derived rows inside the database, which is far quicker than storing anew."""
    last = store.rows(sa.select(sa.func.max(schema.runs.c.seq)))[0][0]
    for copy in range(1, COPIES):
        with store.database.write() as connection:
            for table in (schema.runs, *schema.DERIVED_FROM_A_RUN):
                number = table.c["seq" if table is schema.runs else "run"]
                changed = {number.name: number + copy * last}
                if table is schema.runs:
                    # Every made-up id is of version 4, so another digit there cannot collide.
                    start, rest = (
                        sa.func.substr(table.c.id, *part, type_=sa.Text) for part in ((1, 14), (16,))
                    )
                    changed["id"] = start + f"{4 + copy:x}" + rest
                copies = sa.select(*(changed.get(column.name, column) for column in table.c))
                connection.execute(table.insert().from_select(table.c.keys(), copies.where(number <= last)))


def _finish(url: str, multiplied: bool) -> None:
    with Store(url) as store:
        if multiplied:
            _multiply(store)
        _settle(store)
        store.refresh()
        _settle(store)


def _settle(store: Store) -> None:
    """What autovacuum would have done while a real site grew."""
    if store.database.engine.name == "postgresql":
        with store.database.read().execution_options(isolation_level="AUTOCOMMIT") as connection:
            for table in schema.metadata.tables:
                connection.exec_driver_sql(f"VACUUM ANALYZE {table}")


def seed(small: str, large: str, runs: int) -> None:
    """`small` gets that many runs, stored as `webgemm import` stores them. `large` gets each ten times."""
    with Store(small) as few, Store(large) as many:
        held = count(few, schema.runs), count(many, schema.runs)
        if held == (runs, COPIES * runs):
            few.refresh()
            many.refresh()
            return
    if any(held):
        sys.exit(f"{small} or {large} is part filled or holds other runs; delete both")
    print(f"Seeding {runs:,} and {COPIES * runs:,} runs", file=sys.stderr)
    batches = [range(start, min(start + _BATCH, runs)) for start in range(0, runs, _BATCH)]
    with ProcessPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        list(pool.map(_store_batch, [(small, large)] * len(batches), batches))
        list(pool.map(_finish, (small, large), (False, True)))
