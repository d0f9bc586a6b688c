"""A synthetic scene that tiles a few rooms on a grid: the large input of other benchmarks."""

from pathlib import Path

import numpy as np

import funscene
from funscene.memory.point_cloud import create_points, write_cloud
from funscene.memory.scene_directory import CLOUD_FILE
from funscene.scene.graph import SceneGraph, read_graph

ROOM_PATHS = [
    Path(__file__).with_name("questions") / file_name
    for file_name in ("kitchen_a.json", "laundry.json", "living_room.json")
]
GRID_SPACING_M = 7
APPROXIMATE_NODES_PER_ROOM = 36


def create_synthetic_scene(
    output_directory: Path, node_count: int, point_count: int = 0
) -> funscene.Scene:
    """Create a scene in `output_directory` with about `node_count` nodes and `point_count` points.

    The result is deterministic.
    """
    rng = np.random.default_rng(0)
    graph = _tile_rooms(node_count, rng)
    output_directory.mkdir(parents=True, exist_ok=True)
    graph_path = output_directory / "graph.json"
    graph_path.write_text(graph.to_json())
    scene = funscene.import_graph(graph_path, output_directory / "scene")
    if point_count:
        write_cloud(scene.path / CLOUD_FILE, _sample_point_cloud(graph, point_count, rng))
    return scene


def _tile_rooms(node_count: int, rng: np.random.Generator) -> SceneGraph:
    rooms = [read_graph(path) for path in ROOM_PATHS]
    graph = SceneGraph(format_version=1, up=(0, 0, 1), nodes=[])
    grid_size = int((node_count / APPROXIMATE_NODES_PER_ROOM) ** 0.5) + 1
    for cell_index in range(grid_size * grid_size):
        room = rooms[cell_index % len(rooms)]
        offset = GRID_SPACING_M * np.array([*divmod(cell_index, grid_size), 0])
        new_ids = {
            node.id: f"n{number}" for number, node in enumerate(room.nodes, len(graph.nodes) + 1)
        }
        for node in room.nodes:
            center = np.round(node.center + offset + rng.normal(0, 0.004, 3), 3)
            node_fields = {
                "id": new_ids[node.id],
                "center": tuple(center.tolist()),
                "part_of": new_ids.get(node.part_of or ""),
            }
            graph.nodes.append(node.model_copy(update=node_fields))
        for edge in room.edges:
            edge_fields = {
                "id": None,
                "element": new_ids[edge.element],
                "object": new_ids[edge.object],
            }
            graph.edges.append(edge.model_copy(update=edge_fields))
        if len(graph.nodes) >= node_count:
            break
    return graph


def _sample_point_cloud(
    graph: SceneGraph, point_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample half of the points inside the nodes' boxes, and half on the floor."""
    node_indices = rng.integers(len(graph.nodes), size=point_count)
    centers = np.array([node.center for node in graph.nodes])
    sizes = np.array([node.size for node in graph.nodes])
    xyz = centers[node_indices] + sizes[node_indices] * rng.uniform(-0.5, 0.5, (point_count, 3))
    xyz[::2] = rng.uniform(centers.min(0), centers.max(0), (len(xyz[::2]), 3)) * [1, 1, 0]
    colors = rng.integers(90, 220, (len(graph.nodes), 3))[node_indices]
    return create_points(xyz, np.array([0, 0, 1]), colors)
