"""Access to the current state of a stored scene, which any process may edit or rebuild."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import RLock

import numpy as np

from funscene.memory.atomic_files import write_atomically
from funscene.memory.cache import compute_content_key
from funscene.memory.edit_log import append_to_edit_log, read_edit_log
from funscene.memory.named_frames import read_alignments
from funscene.memory.point_cloud import POINT_DTYPE, read_cloud
from funscene.memory.scene_directory import (
    CLOUD_FILE,
    EDIT_LOG_FILE,
    GRAPH_FILE,
    INDEX_DIRECTORY,
    lock_scene,
    read_scene,
    resolve_safe_path,
)
from funscene.memory.vector_index import NodeIndex
from funscene.models.embedder import load_embedder
from funscene.relations.graph_index import GraphIndex
from funscene.scene.edits import Edit, get_active_edits
from funscene.scene.errors import RequestError
from funscene.scene.graph import SceneGraph
from funscene.scene.plan import CAPTURE_FRAME
from funscene.scene.transform import Transform
from funscene.store.edit_replay import apply_edit_log, find_anchored_node


class SceneSnapshot:
    """One version of the `graph` of the scene in `directory`, with lazily derived data.

    `models_directory` contains the embedder's files; None selects the Hugging Face cache.
    """

    def __init__(self, directory: Path, graph: SceneGraph, models_directory: Path | None) -> None:
        self.directory = directory
        self.graph = graph
        self.models_directory = models_directory

    @cached_property
    def graph_index(self) -> GraphIndex:
        """Lookup tables over the graph's nodes and edges."""
        return GraphIndex(self.graph)

    @cached_property
    def vector_index(self) -> NodeIndex:
        """The Chroma index of the graph's nodes, which is written first if necessary."""
        embedder = load_embedder(self.models_directory)
        return NodeIndex(self.directory / INDEX_DIRECTORY, self.graph, embedder)

    @cached_property
    def cloud(self) -> np.ndarray:
        """The (N,) POINT_DTYPE point cloud, which is empty if the scene has none."""
        path = resolve_safe_path(self.directory, CLOUD_FILE)
        return read_cloud(path) if path else np.zeros(0, POINT_DTYPE)

    def get_transform(self, frame_name: str | None) -> Transform:
        """Return the transform from the capture's frame to `frame_name`; for None, the identity.

        Raises `RequestError` if the frame is unknown, or if fewer than half of its anchors match
        the graph, which means that it was aligned to another scan.
        """
        if frame_name is None or frame_name == CAPTURE_FRAME:
            return Transform()
        alignments = read_alignments(self.directory)
        if frame_name not in alignments:
            frame_names = ", ".join([CAPTURE_FRAME, *alignments])
            raise RequestError(
                f"There is no frame {frame_name!r}, only: {frame_names}. See: funscene align --help"
            )
        alignment = alignments[frame_name]
        match_count = sum(
            find_anchored_node(self.graph, anchor) is not None for anchor in alignment.anchors
        )
        if 2 * match_count < len(alignment.anchors):
            raise RequestError(
                f"The frame {frame_name!r} was aligned to another scan. Align it again."
            )
        return Transform(frame_name, np.array(alignment.matrix))


class SceneStore:
    """Thread- and process-safe reads and edits of the scene in `directory`.

    `models_directory` is passed on to each `SceneSnapshot`.
    """

    def __init__(self, directory: Path, models_directory: Path | None) -> None:
        self.directory = directory.absolute()
        self.models_directory = models_directory
        self._lock = RLock()
        self._file_stats = self._stat_files()
        self._snapshot = self._read_snapshot()

    @property
    def snapshot(self) -> SceneSnapshot:
        """The current state, which is read again if `scene.json` or the edit log has changed."""
        with self._lock:
            if (file_stats := self._stat_files()) != self._file_stats:
                self._snapshot = self._read_snapshot()
                self._file_stats = file_stats
            return self._snapshot

    @property
    def version(self) -> str:
        """An opaque token that changes whenever the graph does."""
        return compute_content_key(self._stat_files())[:12]

    def apply_edits(self, edits: Sequence[Edit]) -> None:
        """Append `edits` to the edit log and update `scene.json`, as one transaction.

        Edits that are already logged are skipped. If any other no longer matches the scene,
        `RequestError` is raised and nothing is stored. With no `edits`, this brings `scene.json` up
        to date with the log.
        """
        with lock_scene(self.directory):
            edit_log = read_edit_log(self.directory)
            active_ids = {edit.id for edit in get_active_edits(edit_log)}
            if any(edit.undoes is not None and edit.undoes not in active_ids for edit in edits):
                raise RequestError("There is no such edit to undo. See: funscene edits")
            logged_ids = {edit.id for edit in edit_log}
            new_edits = [edit for edit in edits if edit.id not in logged_ids]
            new_ids = {edit.id for edit in new_edits}
            graph = apply_edit_log(read_scene(self.directory), [*edit_log, *new_edits])
            for record in graph.applied_edits or []:
                if record.unmatched and record.id in new_ids:
                    raise RequestError(
                        f"The scene has changed: {record.unmatched}. Nothing was stored."
                    )
            # Write-ahead logging: after a kill between the two writes, readers replay the log.
            if new_edits:
                append_to_edit_log(self.directory, new_edits)
            if new_edits or edit_log:
                write_atomically(self.directory / GRAPH_FILE, graph.to_json())

    def create_undo_edit(self, edit_id: str | None = None) -> Edit:
        """Return an edit that undoes the active edit `edit_id`, or the latest one for None."""
        active_edits = get_active_edits(read_edit_log(self.directory))
        candidates = [edit for edit in active_edits if edit_id in (None, edit.id)]
        if not candidates:
            raise RequestError(
                f"There is no edit {edit_id} to undo." if edit_id else "There is no edit to undo."
            )
        edit = candidates[-1]
        return Edit(change="undo", undoes=edit.id, summary=f"forget that {edit.summary}")

    def _read_snapshot(self) -> SceneSnapshot:
        graph = apply_edit_log(read_scene(self.directory), read_edit_log(self.directory))
        return SceneSnapshot(self.directory, graph, self.models_directory)

    def _stat_files(self) -> list[tuple[int, int, int]]:
        """Return the inode, modification time and size of the graph file and of the edit log."""
        paths = (self.directory / name for name in (GRAPH_FILE, EDIT_LOG_FILE))
        stats = (path.stat() for path in paths if path.is_file())
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats]
