import pytest

from tests.crowd.samples import result, run
from webgemm.headless.job import make_job


@pytest.mark.parametrize(("typed", "timed"), [([], ["f32", "i8"]), (["I8"], ["i8"])])
def test_like_may_be_narrowed_to_a_precision_of_quantised_weights(typed, timed):
    measured = run(*(result(100, {}, kernel="qmatvec", weights="q4", precision=p) for p in ("f32", "i8")))
    entries = make_job({"precisions": typed}, flags=[], like=measured).settings.entries
    assert [entry.operation.precision for entry in entries] == timed
