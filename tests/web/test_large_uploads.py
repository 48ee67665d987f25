import gzip

import httpx
import pytest

from tests.reports.made_up import noisy, result, run_of
from webgemm.headless.server import serving
from webgemm.headless.upload import upload_address, upload_run
from webgemm.kernels import kernels
from webgemm.model.json_limits import LARGE, PLAIN
from webgemm.web.app import create_app


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(create_app(f"sqlite:///{tmp_path_factory.mktemp('large') / 'runs.db'}")) as url:
        yield url


def test_a_grid_of_ten_thousand_trials_is_uploaded_whole(server):
    entry = {"kernel": "tiled", "params": kernels()["tiled"].defaults}
    results = (result(noisy(1, seed, 3), final=False, **entry) for seed in range(10_000))
    run = run_of(*results, plan="grid", settings={"entries": [entry] * 10_000})
    assert len(run.model_dump_json()) > PLAIN.bytes
    upload_run(run, upload_address(server), "token", pytest.fail)
    assert len(httpx.get(f"{server}/api/runs/{run.id}", timeout=60).json()["results"]) == 10_000


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: b"{}", "not gzip"),
        (lambda: gzip.compress(b"{}")[:-4], "cut off"),
        (lambda: gzip.compress(b" " * (LARGE.bytes + 1), 1), "64 MiB"),
        (lambda: gzip.compress(b"0," * (LARGE.values + 1), 1), "2,000,000"),
        (lambda: gzip.compress(b"[" * 99), "nested"),
    ],
)
def test_a_compressed_body_has_limits_too(server, body, cause):
    reply = httpx.post(f"{server}/api/runs", content=body(), headers={"content-encoding": "gzip"}, timeout=60)
    assert reply.status_code == 422 and cause in reply.json()["detail"]
