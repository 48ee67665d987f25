import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from tests.support import require
from webgemm.headless.server import serving
from webgemm.store import Store, schema
from webgemm.web.app import create_app


@pytest.fixture(scope="session")
def postgres_cluster():
    """A throwaway cluster that listens only on a socket in its own folder."""
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        *filter(None, [shutil.which("initdb")]),
    ]
    require(found, "PostgreSQL")
    programs = Path(found[-1]).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="webgemm-pg-") as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--no-sync", "--auth=trust", "--username=webgemm", "--encoding=UTF8", "--locale=C")
        call("pg_ctl", "start", "--log", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses=''")
        try:
            yield f"postgresql+psycopg://webgemm@/postgres?host={folder}"
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def postgres_url(postgres_cluster):
    name = f"test_{uuid.uuid4().hex}"
    with sa.create_engine(postgres_cluster, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.schema.CreateSchema(name))
    return f"{postgres_cluster}&options=-csearch_path%3D{name}"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/webgemm.db"


@pytest.fixture(params=["sqlite", "postgres"])
def db_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(db_url):
    with Store(db_url) as opened:
        yield opened


@pytest.fixture(scope="session")
def _whole_site(tmp_path_factory):
    app = create_app(f"sqlite:///{tmp_path_factory.mktemp('site')}/webgemm.db")
    with serving(app) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield app, client


@pytest.fixture
def client(_whole_site):
    """Talks to a real server whose database is empty."""
    app, client = _whole_site
    with app.state.store.database.write() as connection:
        for table in set(schema.metadata.tables.values()) - {schema.state}:
            connection.execute(table.delete())
    return client
