"""Writes the partial graph of a running build, while the web page is watching it."""

import time
from copy import replace
from pathlib import Path

from funscene.memory.atomic_files import write_atomically
from funscene.memory.build_status import PREVIEW_CLOUD_FILE, PREVIEW_GRAPH_FILE, is_watched
from funscene.memory.point_cloud import build_scene_cloud, write_cloud
from funscene.perception.fusion.object_map import ObjectMap
from funscene.scene.graph import Node
from funscene.tools.workspace import PerceptionState, Workspace

PREVIEW_INTERVAL_S = 3  # The minimum time between previews during the keyframe search.


class PreviewWriter:
    """Writes the preview graph and the preview cloud to `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._last_write_time_s = 0.0  # On the monotonic clock.

    def write_preview(self, workspace: Workspace) -> None:
        """Write the current graph of `workspace`, if it has a capture and its scene is watched."""
        state = workspace.perception
        if state is None or not is_watched(workspace.scene_directory):
            return
        graph = workspace.graph
        is_searching_keyframes = bool(state.unfused_results and not graph.nodes)
        is_throttled = time.monotonic() < self._last_write_time_s + PREVIEW_INTERVAL_S
        if is_searching_keyframes and is_throttled:
            return
        cloud_path = self._directory / PREVIEW_CLOUD_FILE
        if not cloud_path.exists():
            frames = map(state.frames.load_frame, state.frames.keyframe_names)
            write_cloud(cloud_path, build_scene_cloud(frames))
        if is_searching_keyframes:
            graph = graph.model_copy(update={"nodes": _fuse_preview_nodes(state)})
        write_atomically(self._directory / PREVIEW_GRAPH_FILE, graph.to_json())
        self._last_write_time_s = time.monotonic()


def _fuse_preview_nodes(state: PerceptionState) -> list[Node]:
    """Fuse the unfused results in a separate map, so that a preview cannot change the build."""
    searched_keyframes = state.frames.keyframes[: len(state.unfused_results)]
    object_map = ObjectMap(
        replace(state.frames, keyframes=searched_keyframes), state.config.overview
    )
    for result in state.unfused_results:
        object_map.add_observations(result.observations, result.fixed_vocabulary_labels)
    nodes, _ = object_map.extract_nodes()
    return nodes
