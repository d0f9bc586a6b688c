"""One capture's build job, its result, and the fingerprint that lets a rerun skip it."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, Self

from funscene.memory.atomic_files import write_atomically
from funscene.memory.cache import compute_content_key
from funscene.memory.scene_directory import CACHE_DIRECTORY, TRACE_FILE, read_scene
from funscene.models.presets import RESULTS_VERSION
from funscene.scene.errors import SceneError
from funscene.scene.settings import Settings

FINGERPRINT_FILE = "batch.txt"  # In the scene's cache directory.


@dataclass(frozen=True)
class BuildResult:
    """One row of `funscene batch --json`. `nodes`, `edges` and `attempts` are counts."""

    name: str
    capture: str
    status: Literal["built", "skipped", "failed"]
    nodes: int | None = None
    edges: int | None = None
    seconds: float | None = None
    cause: str | None = None
    attempts: int = 0


@dataclass(frozen=True)
class BuildJob:
    """A build of `capture` into `scene_directory`.

    `input_hash` covers the capture's files, the settings and funscene's version.
    """

    capture: Path
    scene_directory: Path
    input_hash: str

    @classmethod
    def from_capture(cls, capture: Path, scene_directory: Path, settings: Settings) -> Self:
        """Create the job, hashing the metadata of the files in `capture` and `settings`."""
        hashed_settings = settings.model_dump(
            mode="json", exclude={"max_requests", "timeout", "models"}
        )
        input_hash = compute_content_key(
            version("funscene"), RESULTS_VERSION, hashed_settings, _list_file_stats(capture)
        )
        return cls(capture, scene_directory, input_hash)

    @property
    def name(self) -> str:
        """The scene's name, which is unique within a batch."""
        return self.scene_directory.name

    def create_failure_result(self, cause: str, seconds: float | None = None) -> BuildResult:
        """Return a failed result whose error message is `cause`."""
        return BuildResult(self.name, str(self.capture), "failed", seconds=seconds, cause=cause)

    def create_success_result(
        self, status: Literal["built", "skipped"], seconds: float | None = None
    ) -> BuildResult:
        """Return a result with the node and edge counts of the stored scene."""
        graph = read_scene(self.scene_directory)
        return BuildResult(
            self.name, str(self.capture), status, len(graph.nodes), len(graph.edges), seconds
        )

    def find_cached_result(self) -> BuildResult | None:
        """Return a skipped result if the stored scene's fingerprint matches, and otherwise None."""
        with suppress(OSError, SceneError):
            if self._fingerprint_path.read_bytes() == self._compute_fingerprint().encode():
                return self.create_success_result("skipped")
        return None

    def write_fingerprint(self) -> None:
        """Record that the stored scene was built from this job's inputs."""
        write_atomically(self._fingerprint_path, self._compute_fingerprint())

    @property
    def _fingerprint_path(self) -> Path:
        return self.scene_directory / CACHE_DIRECTORY / FINGERPRINT_FILE

    def _compute_fingerprint(self) -> str:
        # A later build rewrites the trace, which invalidates the fingerprint. An edit does not.
        trace_hash = hashlib.sha256((self.scene_directory / TRACE_FILE).read_bytes()).hexdigest()
        return f"{self.input_hash} {trace_hash}"


def _list_file_stats(capture: Path) -> list[tuple[str, int, int]]:
    """Return the relative path, size and modification time of each file in `capture`.

    They substitute for the file contents, which are too large to hash on every run.
    """
    paths = [] if os.path.isdir(capture) else [str(capture)]
    visited_directories = set()
    for directory, subdirectories, file_names in os.walk(capture, followlinks=True):
        subdirectories.sort()
        if (real_path := os.path.realpath(directory)) in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_path)
        paths += [os.path.join(directory, name) for name in file_names if not name.startswith(".")]
    file_stats = []
    for path in sorted(paths):
        with suppress(OSError):  # A broken symlink.
            stat = os.stat(path)
            file_stats.append((path.removeprefix(str(capture)), stat.st_size, stat.st_mtime_ns))
    return file_stats
