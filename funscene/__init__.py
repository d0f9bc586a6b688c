"""Functional 3D scene graphs from posed RGB-D scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from funscene.api import (
        Answer,
        FunsceneError,
        Outcome,
        Plan,
        Recorder,
        Robot,
        Scene,
        build,
        import_graph,
        load,
    )
    from funscene.live import LiveScan

__all__ = [
    "Answer",
    "FunsceneError",
    "LiveScan",
    "Outcome",
    "Plan",
    "Recorder",
    "Robot",
    "Scene",
    "build",
    "import_graph",
    "load",
]


def __getattr__(name: str) -> Any:
    # Imported lazily, so that `funscene --help` does not load NumPy or the other dependencies.
    if name in __all__:
        module_name = "funscene.live" if name == "LiveScan" else "funscene.api"
        return getattr(import_module(module_name), name)
    raise AttributeError(f"module 'funscene' has no attribute {name!r}")
