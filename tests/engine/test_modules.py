import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, require
from webgemm.stats import median_interval


def node(*arguments):
    require(shutil.which("node"), "Node")
    return subprocess.run(["node", *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parents[1].glob("*/*.test.js")), ids=lambda file: file.name
)
def test_under_node(file):
    done = node("--test", file)
    assert done.returncode == 0, done.stdout


def test_the_page_and_the_server_give_the_same_interval():
    rng = random.Random(0)
    series = [[rng.random() for _ in range(count)] for count in range(1, 60)]
    script = f"""import {{ medianInterval }} from "./static/engine/stats.js";
        console.log(JSON.stringify({json.dumps(series)}.map(medianInterval)))"""
    assert json.loads(node("--input-type=module", "-e", script).stdout) == [
        list(median_interval(samples)) for samples in series
    ]


@pytest.mark.parametrize(("count", "rank"), [(5, 1), (6, 1), (10, 2), (15, 4), (20, 6), (100, 40)])
def test_the_interval_matches_the_tables_of_the_sign_test(count, rank):
    assert median_interval(range(1, count + 1)) == (rank, count + 1 - rank)
