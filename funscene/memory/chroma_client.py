"""A Chroma client whose settings do not depend on `./.env` or on environment variables.

`chromadb.Settings` is a pydantic-settings class with no variable prefix, so it reads common names
such as MIGRATIONS from both sources, and raises on a value or an encoding that it does not expect.
Importing `chromadb` already instantiates it, for default arguments.
"""

import sys
from importlib import import_module
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

from pydantic import BaseModel

_IMPORT_LOCK = Lock()


def import_chromadb() -> ModuleType:
    """Return the `chromadb` module, importing it without reading `./.env` or the environment.

    Chroma has no option for this, so the `BaseSettings` constructor is wrapped during the import.
    The working directory and `os.environ` are not modified, and other settings classes, which
    other threads may be instantiating, are unaffected.
    """
    from pydantic_settings import BaseSettings

    with _IMPORT_LOCK:
        if "chromadb" in sys.modules:
            return import_module("chromadb")
        original_init = BaseSettings.__init__

        def initialize_settings(settings: BaseSettings, /, *args: Any, **kwargs: Any) -> None:
            if type(settings).__module__.partition(".")[0] == "chromadb":
                BaseModel.__init__(settings, **kwargs)
            else:
                original_init(settings, *args, **kwargs)

        setattr(BaseSettings, "__init__", initialize_settings)  # noqa: B010
        try:
            return import_module("chromadb")
        finally:
            setattr(BaseSettings, "__init__", original_init)  # noqa: B010


def create_chroma_client(directory: Path) -> Any:
    """Return a `chromadb.PersistentClient` for `directory`, with telemetry disabled."""
    chromadb = import_chromadb()
    # Unlike the constructor, `model_construct` reads no settings source.
    settings = chromadb.Settings.model_construct(
        anonymized_telemetry=False, chroma_otel_granularity="none"
    )
    return chromadb.PersistentClient(str(directory), settings)
