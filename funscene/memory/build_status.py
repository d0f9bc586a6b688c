"""Heartbeat files in a scene's cache, by which a running build and the page detect each other."""

import math
import time
from contextlib import suppress
from pathlib import Path

from funscene.memory.scene_directory import CACHE_DIRECTORY, JOURNAL_FILE, RESUME_DIRECTORY

WATCH_MARKER_FILE = "watched"
# The preview files are in RESUME_DIRECTORY.
PREVIEW_GRAPH_FILE = "preview.json"
PREVIEW_CLOUD_FILE = "preview.ply"
WATCH_TIMEOUT_S = 10
# A build whose journal is older than this has stopped, or is waiting for a slow model.
BUILD_INACTIVITY_TIMEOUT_S = 60


def mark_watched(scene_directory: Path) -> None:
    """Record that a page is showing the scene, so that a running build writes previews."""
    marker_path = scene_directory / CACHE_DIRECTORY / WATCH_MARKER_FILE
    with suppress(OSError):  # A read-only scene has no running build.
        if not marker_path.is_symlink():
            marker_path.touch()


def is_watched(scene_directory: Path) -> bool:
    """Return whether `mark_watched` was called within the last WATCH_TIMEOUT_S seconds."""
    return _get_file_age_s(scene_directory / CACHE_DIRECTORY / WATCH_MARKER_FILE) < WATCH_TIMEOUT_S


def is_building(scene_directory: Path) -> bool:
    """Return whether a build wrote its journal within BUILD_INACTIVITY_TIMEOUT_S seconds."""
    journal_path = scene_directory / CACHE_DIRECTORY / RESUME_DIRECTORY / JOURNAL_FILE
    return _get_file_age_s(journal_path) < BUILD_INACTIVITY_TIMEOUT_S


def _get_file_age_s(path: Path) -> float:
    """Return the seconds since `path` was modified, or infinity if `stat` fails."""
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return math.inf
