"""Prevents a segmentation fault caused by loading both Mesa and Triton in one process.

Each contains a different version of LLVM. MuJoCo loads Mesa with `RTLD_GLOBAL`, so if Triton is
loaded later, as torch does during a build, its LLVM symbols bind to Mesa's and it crashes.
"""

import ctypes
import os
import sys
from contextlib import suppress
from importlib import import_module


def preload_triton() -> None:
    """Import Triton, if it is installed, bound to its own LLVM even if Mesa is already loaded."""
    if sys.platform != "linux":
        return
    original_flags = sys.getdlopenflags()
    # RTLD_DEEPBIND also bypasses a preloaded allocator, so it is used only when it is needed.
    if _is_llvm_loaded_globally():
        sys.setdlopenflags(original_flags | getattr(os, "RTLD_DEEPBIND", 0))  # musl lacks it.
    try:
        with suppress(ImportError):
            import_module("triton")
    finally:
        sys.setdlopenflags(original_flags)


def _is_llvm_loaded_globally() -> bool:
    return hasattr(ctypes.CDLL(None), "LLVMContextCreate")
