"""Prevents LangChain from uploading traces when the environment enables LangSmith globally."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from langsmith import tracing_context

# If tracing is disabled while one of these is set, LangChain raises an error.
LEGACY_TRACING_VARIABLES = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")


@contextmanager
def disable_langsmith_tracing() -> Iterator[None]:
    """Disable LangSmith tracing and unset LEGACY_TRACING_VARIABLES within the block."""
    saved_variables = {
        name: os.environ.pop(name) for name in LEGACY_TRACING_VARIABLES if name in os.environ
    }
    try:
        with tracing_context(enabled=False):
            yield
    finally:
        os.environ.update(saved_variables)
