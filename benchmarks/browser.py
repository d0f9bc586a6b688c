"""Locate and configure headless Chromium, with software WebGL."""

import shutil

BROWSER_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome")
BROWSER_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
]


def find_browser() -> str | None:
    """Return the path of the first Chromium or Chrome executable on PATH, or None."""
    return next(filter(None, map(shutil.which, BROWSER_EXECUTABLES)), None)
