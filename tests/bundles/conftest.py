import mimetypes

import pytest
from starlette.staticfiles import StaticFiles

from webgemm.advice.adviser import Adviser
from webgemm.headless.server import serving


@pytest.fixture(scope="package")
def adviser():
    with Adviser.from_runs() as reference:
        yield reference


@pytest.fixture(scope="session")
def serve_folder():
    """A context manager that gives a folder's URL."""
    mimetypes.add_type("text/javascript", ".js")
    return lambda folder: serving(StaticFiles(directory=folder, html=True, follow_symlink=True))
