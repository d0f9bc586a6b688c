"""Runs the command line in a subprocess."""

import os
import subprocess
import sys

from tests.support.environment import REPOSITORY_ROOT


def run_cli(*arguments, env=None, module="funscene", stdin=""):
    """Run `python -m module arguments` with `env` added to the environment; capture its output."""
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        capture_output=True,
        text=True,
        input=stdin,
        cwd=REPOSITORY_ROOT,
        env=os.environ | (env or {}),
    )


def run_cli_listing_imports(*arguments):
    """Return the result of `run_cli`, and the names of the modules that the process imported."""
    result = run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    return result, {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
