"""Lazy import of Open3D, which is optional because it links system libraries such as libusb."""

from typing import Any

from funscene.scene.errors import RequestError


def load_open3d() -> Any:
    """Return the `open3d` module, or raise `RequestError` with installation instructions."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise RequestError(
            f"This needs Open3D ({error}).\nIn funscene's source directory, run: "
            "pip install '.[open3d]'. "
            "On Debian or Ubuntu, also: apt install libgl1 libegl1 libusb-1.0-0"
        ) from error
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    return open3d
