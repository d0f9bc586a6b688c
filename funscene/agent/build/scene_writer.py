"""Serializes a finished build into its staging directory. Nothing here changes the graph."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from funscene.memory.keyframes import save_keyframes_lazily
from funscene.memory.point_cloud import build_scene_cloud, write_cloud
from funscene.memory.scene_directory import CLOUD_FILE, GRAPH_FILE, INDEX_DIRECTORY, OVERVIEW_FILE
from funscene.memory.vector_index import NodeIndex
from funscene.models.embedder import Embedder
from funscene.scene.graph import Node, SceneGraph
from funscene.tools.workspace import PerceptionState
from funscene.visualization.overview import draw_overview


def write_scan_artifacts(
    directory: Path, nodes: Sequence[Node], perception: PerceptionState
) -> np.ndarray:
    """Write the crops of `nodes`, the keyframes and the point cloud to `directory`.

    Returns the cloud: an (N,) array of `POINT_DTYPE`, in which each node's points carry its number.
    """
    perception.crop_writer.write_crops(nodes)
    frames = map(perception.frames.load_frame, perception.frames.keyframe_names)
    clouds = [build_scene_cloud(save_keyframes_lazily(directory, frames))]
    tracks = perception.object_map.get_tracks()
    for node in nodes:
        if node.id in tracks:  # A cabinet has no track. Its points are those of its panels.
            points = tracks[node.id].collect_points(node.to_box())
            points["node"] = int(node.id.removeprefix("n"))
            clouds.append(points)
    cloud = np.concatenate(clouds)
    write_cloud(directory / CLOUD_FILE, cloud)
    return cloud


def write_graph(directory: Path, graph: SceneGraph, cloud: np.ndarray) -> None:
    """Write `graph`, and its overview image over `cloud`, to `directory`."""
    text = graph.to_json()
    SceneGraph.model_validate_json(text)  # Fail here, before committing a scene that cannot load.
    (directory / GRAPH_FILE).write_text(text, encoding="utf-8")
    draw_overview(graph, cloud).save(directory / OVERVIEW_FILE)


def write_vector_index(directory: Path, graph: SceneGraph, embedder: Embedder) -> None:
    """Embed the nodes of `graph`, and write their index to `directory`."""
    NodeIndex(directory / INDEX_DIRECTORY, graph, embedder).close()
