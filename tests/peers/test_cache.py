"""Installing the libraries, copying their folder, and serving it."""

import dataclasses
import shutil

import pytest
from fastapi.testclient import TestClient

from tests.support import require, webgemm
from webgemm.errors import InputError
from webgemm.peers.cache import FOLDER_SETTING, Cache
from webgemm.peers.packages import JAX_JS, ONNXRUNTIME
from webgemm.web.measuring.routes import measuring_app


@pytest.fixture
def copied(filled_cache, tmp_path, monkeypatch):
    folder = shutil.copytree(filled_cache.folder, tmp_path / "a copy; $HOME")
    monkeypatch.setenv(FOLDER_SETTING, str(folder))
    return Cache.at()


@pytest.fixture
def client():
    return TestClient(measuring_app())


def missing(client):
    return [peer["name"] for peer in client.get("/api/peers").json() if not peer["installed"]]


def test_a_copied_folder_is_small_and_is_served(copied, client):
    assert sum(path.stat().st_size for path in copied.folder.rglob("*")) < 20e6
    assert missing(client) == []
    for encoding in ("gzip", "identity"):
        url = f"/peers/{ONNXRUNTIME.folder}/3/ort-wasm-simd-threaded.jspi.wasm"
        reply = client.get(url, headers={"Accept-Encoding": encoding})
        assert reply.headers["content-type"] == "application/wasm" and reply.content[:4] == b"\0asm"


@pytest.mark.parametrize("name", ["sizes.json", "index.js.gz", "..%2F..%2Fsecret.js", "secret.js"])
def test_only_pinned_files_are_served(copied, client, name):
    for folder in (copied.folder, copied.folder / JAX_JS.folder):
        shutil.copy(copied.gzipped(JAX_JS, "index.js"), folder / "secret.js.gz")
    assert client.get(f"/peers/{JAX_JS.folder}/0/{name}").status_code == 404


def test_install_repairs_a_copy_that_was_cut_short(copied, client):
    require(shutil.which("npm"), "npm")
    copied.gzipped(JAX_JS, "index.js").write_bytes(b"\x1f\x8b")
    assert missing(client) == ["jax-js"]
    assert "webgemm peers install" in client.get(f"/peers/{JAX_JS.folder}/0/index.js").json()["detail"]

    done = webgemm("peers", "install", "--dir", copied.folder)
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stdout.splitlines() if "Fetching" in line] == [f"Fetching {JAX_JS}"]
    assert missing(client) == []
    assert b"jit" in client.get(f"/peers/{JAX_JS.folder}/0/index.js").content


def test_a_tarball_with_another_digest_is_refused_and_nothing_is_lost(copied):
    require(shutil.which("npm"), "npm")
    before = sorted(copied.folder.rglob("*"))
    with pytest.raises(InputError, match="pinned digest"):
        copied.install(dataclasses.replace(JAX_JS, integrity=ONNXRUNTIME.integrity))
    assert sorted(copied.folder.rglob("*")) == before and copied.holds(JAX_JS)


def test_without_npm_the_command_says_what_to_do(tmp_path):
    env = {"PATH": str(tmp_path), FOLDER_SETTING: str(tmp_path)}
    done = webgemm("peers", "install", env=env)
    assert done.returncode == 2 and "npm is not on the PATH" in done.stderr
    assert webgemm("peers", "list", env=env).stdout.count("missing: run `webgemm peers install`") == 4


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").write_text("kept")
    with pytest.raises(InputError, match=r"cannot install into .*taken"):
        Cache.at(tmp_path / "taken").install(JAX_JS)
    assert (tmp_path / "taken").read_text() == "kept"
