from pathlib import Path

import pytest

from tests.samples import SAMPLES

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "reference"

QUICK_SAMPLES = {"coins", "event rates", "means", "finite", "regression", "logistic", "mixed"}
"""One sample of each package of models. A test of every sample is `slow` for the others."""


def pytest_addoption(parser):
    parser.addoption(
        "--require-reference",
        action="store_true",
        help="fail, instead of skipping, where the published reference data are absent",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in ("test_arviz", "test_laws", "test_row_arguments"):
            parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
            names = {value for value in parameters if isinstance(value, str)}
            if names & SAMPLES.keys() and not names & QUICK_SAMPLES:
                item.add_marker("slow")


@pytest.fixture(scope="session")
def reference(request):
    """Return the directory of published reference data, which is not part of the project."""
    if not REFERENCE_DIRECTORY.is_dir():
        stop = pytest.fail if request.config.getoption("--require-reference") else pytest.skip
        stop("the published reference data are not in ../shared/reference")
    return REFERENCE_DIRECTORY
