"""Each folder here holds what one release wrote and offered. All of it must still open and work."""

import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from uuid import UUID

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from tests.releases.surface import database_of, surface
from tests.support import ROOT
from webgemm import load_run, save_run
from webgemm.crowd.leaderboard import Filters, leaderboard
from webgemm.kernels import kernels
from webgemm.model import Shape
from webgemm.model.program import shader_hash
from webgemm.store import Outcome, Store, schema

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
RUN_FILES = [path for release in RELEASES for path in release.glob("*.json") if path.stem != "surface"]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@each_release
def test_nothing_public_has_gone(release):
    released, today = json.loads((release / "surface.json").read_text()), surface(release)
    assert [fact for kind, facts in released.items() for fact in set(facts) - set(today[kind])] == []


@pytest.mark.parametrize("path", RUN_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_file_opens_whole(path, tmp_path):
    save_run(load_run(path), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text())


def _copy(sqlite_url, postgres_url):
    """The same rows in PostgreSQL, under the schema that the release's migrations make there."""
    source, target = (sa.create_engine(url, poolclass=sa.NullPool) for url in (sqlite_url, postgres_url))
    config, tables = Config(), sa.MetaData()
    config.set_main_option("script_location", "webgemm.store:migrations")
    with source.connect() as old, target.begin() as new:
        config.attributes["connection"] = new
        command.upgrade(config, MigrationContext.configure(old).get_current_revision())
        tables.reflect(old, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            if rows := old.execute(table.select()).mappings().all():
                new.execute(sa.Table(table.name, sa.MetaData(), autoload_with=new).insert(), rows)
        new.execute(sa.text("SELECT setval('runs_seq_seq', max(seq)) FROM runs"))
    return postgres_url


@each_release
def test_a_database_opens_whole(release, tmp_path, db_url):
    url = database_of(release, tmp_path)
    if db_url.startswith("postgres"):
        url = _copy(url, db_url)
    with closing(sqlite3.connect(tmp_path / "webgemm.db")) as old:
        stored = old.execute("SELECT id, hidden, document FROM runs").fetchall()
        medians = old.execute("SELECT median FROM summaries WHERE gpu = 'nvidia-h200' AND api = 'webgpu'")
        medians = [median for (median,) in medians]
    assert {hidden for _, hidden, _ in stored} == {0, 1}
    with Store(url) as store:
        with store.database.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        for run_id, hidden, document in stored:
            assert (store.get(UUID(run_id)) is None) == hidden
            store.set_hidden(UUID(run_id), False)
            run = store.get(UUID(run_id))
            assert run.model_dump(mode="json") == json.loads(zlib.decompress(document))
            assert store.add(run) is Outcome.REPEATED
        assert leaderboard(store, Filters(shape=Shape.cube(4096))).rows[0].median in medians
        assert store.delete(load_run(release / "tune.json").id, "its-token")


@pytest.mark.parametrize("path", sorted(ROOT.glob("runs/reference/*.json")), ids=lambda path: path.stem)
def test_published_results_render_to_their_hashes(path):
    """A kernel whose code changes must raise its version, and have its figures measured again."""
    for result in load_run(path).results:
        if result.published and result.ours:
            kernel = kernels()[result.kernel]
            assert result.kernel_version == kernel.version
            program = kernel.render(kernel.defaults | result.params, result.operation)
            assert shader_hash(program) == result.shader_hash, (result.kernel, result.operation)


@pytest.mark.parametrize("path", RUN_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_result_as_a_dict_is_flat(path):
    for result, written in zip(load_run(path).results, json.loads(path.read_text())["results"], strict=True):
        assert written.items() <= dict(result).items()
