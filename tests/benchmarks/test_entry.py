import subprocess
import sys

import pytest

from tests.support import COMMAND_ENV, ROOT


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=ROOT, env=COMMAND_ENV, capture_output=True, text=True)


def test_the_list_has_benchmarks_and_not_their_parts():
    listed, mistyped = benchmarks(), benchmarks("shared")
    assert (listed.returncode, "  gate " in listed.stdout, "  shared " in listed.stdout) == (0, True, False)
    assert (mistyped.returncode, mistyped.stdout) == (1, listed.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("record", "words"),
    [
        ("advice", "**Worst**"),
        ("bundles", "**Worst**"),
        ("library", "**Worst**"),
        ("h200-gate", "False alarms"),
        ("h200-profile", "fma-peak"),
    ],
)
def test_a_reference_record_prints_its_table(record, words):
    done = benchmarks(record.removeprefix("h200-"), f"runs/reference/trials/{record}.json", "--show")
    assert done.returncode == 0 and words in done.stdout, done.stderr
