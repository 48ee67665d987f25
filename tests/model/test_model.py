import json
import uuid

import pytest
from pydantic import ValidationError

from benchmarks import rows
from benchmarks.performance import TABLES, table_of
from tests.support import ROOT
from webgemm.errors import InputError
from webgemm.model import Operation, Result, Run, Shape
from webgemm.model.files import dump_run, load_run

RESULT = {"kernel": "naive", "api": "webgpu", "m": 100, "n": 100, "k": 50, "status": "ok", "final": True}


@pytest.mark.parametrize("typed", ["64x32x16", "64X32x16", "64×32×16", "64,32,16", " 64 x 32 x 16 "])
def test_shapes_as_people_type_them(typed):
    assert Shape.parse(typed) == Shape(m=64, n=32, k=16)


@pytest.mark.parametrize("typed", ["", "0", "4x-4x4", "4x4", "1.5", "99999x99999x1", "9" * 30])
def test_bad_shapes_are_refused(typed):
    with pytest.raises(InputError, match="shape"):
        Shape.parse(typed)


def test_gflops_come_from_the_samples_whatever_the_file_claims():
    assert Result(**RESULT, samples_ms=[1, 2, 50], gflops=1e9).gflops == 0.5
    assert Result(**RESULT | {"status": "wrong"}, samples_ms=[1], gflops=1).gflops is None


@pytest.mark.parametrize("sample", [0, -1, float("nan"), float("inf")])
def test_a_sample_must_be_a_time(sample):
    with pytest.raises(ValidationError):
        Result(**RESULT, samples_ms=[sample])


def test_the_error_allowed_grows_only_past_k_of_8192():
    assert [Operation(m=1, n=1, k=k).allowed_error for k in (1, 8192, 32768)] == [1e-5, 1e-5, 2e-5]


def test_unknown_fields_survive_saving():
    document = {"format": 1, "id": str(uuid.uuid4()), "plan": "x", "environment": {"note": 1}, "own": [2]}
    saved = json.loads(dump_run(Run(**document, results=[RESULT | {"mine": 3}])))
    assert (saved["environment"]["note"], saved["own"], saved["results"][0]["mine"]) == (1, [2], 3)


def test_every_reference_run_opens_and_holds_no_wrong_answer():
    runs = [load_run(path) for path in (ROOT / "runs" / "reference").glob("*.json")]
    assert runs
    assert not [r.reason for run in runs for r in run.results if r.ours and r.status == "wrong"]


def test_the_documented_rows_and_formats_are_the_reference_run():
    run = load_run(ROOT / "runs/reference/h200-quantised.json")
    assert not list(rows.dips(run))
    assert all(run.winner(op, "webgpu") for op in rows.products())
    assert rows.rows_table(run) in (ROOT / "docs/performance.md").read_text()
    assert rows.formats_table(run) in (ROOT / "docs/operation.md").read_text()


@pytest.mark.parametrize(("name", "file"), [("dense", "table"), ("layers", "layers")])
def test_the_documented_table_is_the_reference_runs(name, file):
    measured = table_of(name, ROOT / "runs" / "reference" / f"h200-{file}.json")
    assert len(measured.splitlines()) == 2 + len(TABLES[name][0])
    assert measured in (ROOT / "docs" / "performance.md").read_text()
