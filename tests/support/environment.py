"""Repository paths, optional test data and optional system libraries."""

import os
from pathlib import Path

import pytest

import funscene

REPOSITORY_ROOT = Path(__file__).parents[2]
TEST_DATA_DIRECTORY = Path(
    os.environ.get("FUNSCENE_TEST_DATA", REPOSITORY_ROOT.parent / "shared" / "data")
)


def require_test_data(relative_path):
    """Return `relative_path` under TEST_DATA_DIRECTORY, or skip the test if it does not exist."""
    path = TEST_DATA_DIRECTORY / relative_path
    if not path.exists():
        pytest.skip(f"needs {relative_path}, which is not redistributable; set FUNSCENE_TEST_DATA")
    return path


def skip_without_opengl(function):
    """Return `function()`, or skip the test if it fails because OSMesa is not installed."""
    try:
        return function()
    except funscene.FunsceneError as error:
        if "libosmesa6" not in str(error):
            raise
        pytest.skip(str(error))
