"""The layout and locks of a scene directory, and the atomic commit of a new build.

A build writes into the staging directory `cache/next`. Renaming that to `cache/ready` is the commit
point. Its files are then moved into the scene directory. If the move is interrupted, the next
process that opens the scene completes it (roll-forward recovery).
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from funscene.memory.atomic_files import fsync_directory_tree, remove_path
from funscene.scene.errors import SceneError
from funscene.scene.graph import NewerFormatError, SceneGraph, read_graph

# Replaced by each build.
GRAPH_FILE = "scene.json"
TRACE_FILE = "trace.jsonl"
CLOUD_FILE = "cloud.ply"
OVERVIEW_FILE = "overview.png"
CROPS_DIRECTORY = "crops"
KEYFRAMES_DIRECTORY = "keyframes"
INDEX_DIRECTORY = "index"
# In the order in which a commit moves them.
BUILD_OUTPUTS = (
    CROPS_DIRECTORY,
    KEYFRAMES_DIRECTORY,
    INDEX_DIRECTORY,
    CLOUD_FILE,
    OVERVIEW_FILE,
    TRACE_FILE,
    GRAPH_FILE,
)

# Preserved across builds.
EDIT_LOG_FILE = "edits.jsonl"
NAMED_FRAMES_FILE = "frames.json"
CONVERSATIONS_DIRECTORY = "conversations"
CACHE_DIRECTORY = "cache"
SCENE_MARKER_FILE = ".funscene"  # Identifies a scene whose first build has not finished.

# In CACHE_DIRECTORY.
STAGING_DIRECTORY = "next"
COMMITTED_DIRECTORY = "ready"
PREVIOUS_BUILD_DIRECTORY = "previous"  # The graph and the trace that the last build replaced.
RESUME_DIRECTORY = "resume"  # The state of an unfinished build.
JOURNAL_FILE = "journal.jsonl"  # In RESUME_DIRECTORY: the trace of the unfinished build.

# Prefix of the files in CROPS_DIRECTORY that were sent to a vision model.
MODEL_INPUT_PREFIX = "shown-"
# A tombstone such as `cloud.ply.gone` in a committed build deletes the scene's `cloud.ply`.
TOMBSTONE_SUFFIX = ".gone"
OS_METADATA_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
# The entries that a scene with no trace may contain.
MINIMAL_SCENE_ENTRIES = {
    GRAPH_FILE,
    INDEX_DIRECTORY,
    CACHE_DIRECTORY,
    EDIT_LOG_FILE,
    NAMED_FRAMES_FILE,
    CONVERSATIONS_DIRECTORY,
}


def read_scene(scene_directory: Path) -> SceneGraph:
    """Return the graph in `scene.json`, after completing any interrupted commit.

    The edit log is not replayed; `SceneStore` does that.
    """
    if not scene_directory.is_dir():
        hint = "Pass its parent directory" if scene_directory.is_file() else "Check the path"
        raise SceneError(
            f"{scene_directory} is not a scene directory. {hint}, or run: funscene build"
        )
    if (scene_directory / CACHE_DIRECTORY / COMMITTED_DIRECTORY).is_dir():
        _finish_commit(scene_directory)
    if not (scene_directory / GRAPH_FILE).exists():
        cause = (
            "Its build has not finished. If that has stopped, run it again"
            if (scene_directory / SCENE_MARKER_FILE).exists()
            else "It is not a scene. Run"
        )
        raise SceneError(
            f"{scene_directory} has no {GRAPH_FILE}. {cause}: funscene build CAPTURE -o SCENE"
        )
    return read_graph(scene_directory / GRAPH_FILE)


def resolve_safe_path(directory: Path, *parts: str) -> Path | None:
    """Return the absolute path of the file `directory/parts`, guarding against path traversal.

    Returns None if the file is missing, is outside `directory`, or is reached through a symlink
    or `..`.
    """
    with suppress(OSError, ValueError):  # Raised for a name that is too long or contains NUL.
        root = directory.resolve()
        path = root.joinpath(*parts)
        if path.resolve() == path and path.is_relative_to(root) and path.is_file():
            return path
    return None


def check_replaceable(output_directory: Path) -> None:
    """Raise `SceneError` unless `output_directory` does not exist, is empty or is a scene."""
    advice = "Nothing was changed. Pass a new or empty directory to -o."
    if not output_directory.exists():
        return
    if not output_directory.is_dir():
        raise SceneError(f"{output_directory} is a file, not a scene directory. {advice}")
    entry_names = {path.name for path in output_directory.iterdir()} - OS_METADATA_FILES
    try:
        read_graph(output_directory / GRAPH_FILE)
        # A valid graph file is not sufficient: it may be one of the user's own files.
        is_scene = TRACE_FILE in entry_names or entry_names <= MINIMAL_SCENE_ENTRIES
    except NewerFormatError:
        raise
    except SceneError:
        is_scene = False
    if entry_names and not is_scene and SCENE_MARKER_FILE not in entry_names:
        raise SceneError(f"{output_directory} contains other files and is not a scene. {advice}")


@contextmanager
def open_staging_directory(scene_directory: Path) -> Iterator[Path]:
    """Acquire the build lock of `scene_directory`, and yield an empty staging directory.

    The staging directory is deleted on exit unless `commit_build` was called. Raises `SceneError`
    without blocking if another build holds the lock.
    """
    cache_directory = scene_directory / CACHE_DIRECTORY
    try:
        check_replaceable(scene_directory)
        scene_directory.mkdir(parents=True, exist_ok=True)
        (scene_directory / SCENE_MARKER_FILE).touch()
        cache_directory.mkdir(exist_ok=True)
        with FileLock(cache_directory / "build.lock", timeout=0, thread_local=False):
            _finish_commit(scene_directory)
            staging_directory = cache_directory / STAGING_DIRECTORY
            remove_path(staging_directory)
            staging_directory.mkdir()
            try:
                yield staging_directory
            finally:
                remove_path(staging_directory)
    except Timeout as error:
        raise SceneError(
            f"Another build is writing {scene_directory}. Wait for it to finish."
        ) from error
    except OSError as error:
        path = error.filename or scene_directory
        raise SceneError(
            f"Cannot write {path}: {error.strerror or error}. Any existing scene is unchanged."
        ) from error


@contextmanager
def lock_scene(scene_directory: Path) -> Iterator[None]:
    """Hold the reentrant, inter-process write lock of `scene_directory`."""
    cache_directory = scene_directory / CACHE_DIRECTORY
    try:
        cache_directory.mkdir(exist_ok=True)
        with FileLock((cache_directory / "commit.lock").resolve(), is_singleton=True):
            yield
    except OSError as error:
        path = error.filename or scene_directory
        raise SceneError(f"Cannot write {path}: {error.strerror or error}.") from error


def commit_build(staging_directory: Path) -> None:
    """Atomically replace the scene's BUILD_OUTPUTS with those in `staging_directory`."""
    scene_directory = staging_directory.parent.parent
    for name in BUILD_OUTPUTS:
        if not (staging_directory / name).exists():
            (staging_directory / (name + TOMBSTONE_SUFFIX)).touch()
    _back_up_previous_build(scene_directory)
    fsync_directory_tree(staging_directory)
    staging_directory.rename(staging_directory.with_name(COMMITTED_DIRECTORY))
    _finish_commit(scene_directory)


def _back_up_previous_build(scene_directory: Path) -> None:
    graph_path = scene_directory / GRAPH_FILE
    try:
        read_graph(graph_path)
    except SceneError:
        # The user may have edited the file, and a syntax error must not lose those changes.
        with suppress(FileNotFoundError):
            shutil.copy(graph_path, scene_directory / f"{GRAPH_FILE}.damaged")
        return
    backup_directory = scene_directory / CACHE_DIRECTORY / PREVIOUS_BUILD_DIRECTORY
    remove_path(backup_directory)
    backup_directory.mkdir()
    for name in (GRAPH_FILE, TRACE_FILE):
        if path := resolve_safe_path(scene_directory, name):
            shutil.copy(path, backup_directory)


def _finish_commit(scene_directory: Path) -> None:
    """Move the files of a committed build, if any, into `scene_directory`. Idempotent."""
    committed_directory = scene_directory / CACHE_DIRECTORY / COMMITTED_DIRECTORY
    with lock_scene(scene_directory):
        for name in BUILD_OUTPUTS:
            new_path = committed_directory / name
            if new_path.is_dir() or (committed_directory / (name + TOMBSTONE_SUFFIX)).exists():
                remove_path(scene_directory / name)
            if new_path.exists():
                new_path.replace(scene_directory / name)
        remove_path(committed_directory)
