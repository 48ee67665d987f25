import pytest

from webgemm.advice.adviser import Adviser


@pytest.fixture(scope="package")
def adviser():
    with Adviser.from_runs() as reference:
        yield reference
