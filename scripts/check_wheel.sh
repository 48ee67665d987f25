#!/usr/bin/env bash
# Builds the wheel, installs it outside the checkout, and checks that it serves, sweeps and bundles.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT
unset PYTHONPATH
cd "$work"

"$root/.venv/bin/python" -m build --wheel --outdir dist "$root" >/dev/null
"$root/.venv/bin/python" -m venv venv
venv/bin/pip install --quiet --no-compile dist/*.whl

port=$(venv/bin/python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
site=http://127.0.0.1:$port
venv/bin/webgemm serve --port "$port" >serve.log 2>&1 &
server=$!

venv/bin/webgemm sweep --shape 64 --budget 2 --kernel naive --kernel tiled --out run.json --upload "$site"
venv/bin/python - "$site" <<'PYTHON'
import sys

import httpx
import webgemm

run = webgemm.load_run("run.json")
assert run.winner(run.operations()[0]), "the sweep published nothing"
for path in ("/", "/static/page/main.js", "/leaderboard", f"/runs/{run.id}", "/api/best?shape=64"):
    httpx.get(sys.argv[1] + path, trust_env=False).raise_for_status()
PYTHON
venv/bin/webgemm bundle --shape 4x64x64 --weights q4 --out matmul
node --input-type=module --eval 'import { layers } from "./matmul/index.js"; process.exit(layers[0].k - 64)'
echo "The wheel serves, sweeps and bundles."
