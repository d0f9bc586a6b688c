"""Exports named boxes, lines and points as glTF, for Blender, three.js and game engines.

One root node rotates the scene's up vector to glTF's +Y and holds any large translation, so that
the float32 coordinates of its descendants stay small.
"""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from trimesh.exchange.gltf import export_glb, export_gltf
from trimesh.path.entities import Line
from trimesh.visual.material import PBRMaterial

from funscene.export.export_data import ExportData, Fields, serialize_edge, serialize_node
from funscene.scene.errors import RequestError
from funscene.scene.geometry import compute_facing_axes

# glTF's colors are linear, not sRGB.
NODE_COLORS_RGBA = {"element": (226, 44, 3, 255), "object": (8, 55, 202, 50)}
EDGE_COLORS_RGBA = {"local": (3, 114, 19, 255), "remote": (154, 10, 202, 255)}
SRGB_TO_LINEAR = np.array(
    [
        value / 12.92 if value < 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in np.linspace(0, 1, 256)
    ]
)
MIN_SIDE_M = 0.001  # A matrix with a scale of zero is invalid.
MAX_UNSHIFTED_COORDINATE_M = 100  # A scene this near to the origin is not recentered.


def write_gltf(data: ExportData, path: Path) -> None:
    """Write a single file to `path`: binary for .glb, and otherwise JSON with embedded buffers."""
    points = data.build_point_cloud()
    nodes = {node.id: node for node in data.nodes}
    if not nodes and not len(points):
        raise RequestError("This scene has no nodes and no points, so there is nothing to export.")
    positions = points["xyz"][::100] if len(points) else [node.center for node in nodes.values()]
    center = np.median(positions, axis=0).round()
    origin = center if np.abs(center).max() > MAX_UNSHIFTED_COORDINATE_M else np.zeros(3)
    scene = trimesh.Scene()
    # Trimesh requires unique node names, so nodes get numeric keys until `restore_names` runs.
    properties_by_key: dict[str, Fields] = {}

    def add_node(
        name: str, parent_key: str, matrix: np.ndarray, geometry_name: str = "", **extras: Any
    ) -> str:
        key = str(len(properties_by_key))
        properties_by_key[key] = {"name": name} | ({"extras": extras} if extras else {})
        geometry = {"geometry": geometry_name} if geometry_name else {}
        scene.graph.update(key, parent_key, matrix=matrix, **geometry)
        return key

    def restore_names(gltf_tree: Fields) -> None:
        for gltf_node in gltf_tree["nodes"]:
            gltf_node.update(properties_by_key.get(gltf_node["name"], {}))

    rotation = _compute_y_up_rotation(data.up)
    matrix = _create_affine_matrix(rotation, rotation @ origin)
    root_key = add_node("scene", str(scene.graph.base_frame), matrix, **data.serialize_metadata())
    if len(points):
        rgb = np.rint(255 * SRGB_TO_LINEAR).astype(np.uint8)[points["rgb"]]
        scene.geometry["points"] = trimesh.PointCloud(points["xyz"] - origin, rgb)
        add_node("points", root_key, np.eye(4), "points")
    for kind, rgba in NODE_COLORS_RGBA.items():
        if not (group_nodes := [node for node in nodes.values() if node.kind == kind]):
            continue
        scene.geometry[kind] = _create_unit_cube(kind, rgba)
        group_key = add_node(f"{kind}s", root_key, np.eye(4))
        for node in group_nodes:
            box = node.to_box()
            scaled_axes = box.axes * box.size.clip(MIN_SIDE_M)
            matrix = _create_affine_matrix(scaled_axes, box.center - origin)
            add_node(f"{node.label} ({node.id})", group_key, matrix, kind, **serialize_node(node))
    for kind, rgba in EDGE_COLORS_RGBA.items():
        if not (group_edges := [edge for edge in data.edges if edge.kind == kind]):
            continue
        scene.geometry[kind] = _create_unit_line(rgba)
        group_key = add_node(f"{kind} edges", root_key, np.eye(4))
        for edge in group_edges:
            start = np.array(nodes[edge.element].center)
            end = np.array(nodes[edge.object].center)
            matrix = _create_affine_matrix(_compute_line_transform(end - start), start - origin)
            name = f"{edge.element} to {edge.object}: {edge.relation}"
            add_node(name, group_key, matrix, kind, **serialize_edge(edge))

    if path.suffix.lower() == ".glb":
        path.write_bytes(export_glb(scene, tree_postprocessor=restore_names))
    else:
        files = export_gltf(
            scene, tree_postprocessor=restore_names, merge_buffers=True, embed_buffers=True
        )
        path.write_bytes(files["model.gltf"])


def _create_affine_matrix(linear: np.ndarray, translation: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = translation
    return matrix


def _compute_y_up_rotation(up: np.ndarray) -> np.ndarray:
    """Return a (3, 3) rotation from `up` to +Y: -90 degrees about X for +Z, and none for +Y."""
    return compute_facing_axes(np.cross([1.0, 0, 0], up), up).T


def _compute_line_transform(vector: np.ndarray) -> np.ndarray:
    """Return the (3, 3) rotation and scale that maps the unit vector along +Y to `vector`."""
    length = float(np.linalg.norm(vector))
    direction = vector / length if length else np.array([0, 1.0, 0])
    return _compute_y_up_rotation(direction).T * max(length, MIN_SIDE_M)


def _create_unit_cube(name: str, rgba: tuple[int, ...]) -> trimesh.Trimesh:
    alpha_mode = "OPAQUE" if rgba[3] == 255 else "BLEND"
    material = PBRMaterial(name, baseColorFactor=rgba, metallicFactor=0, alphaMode=alpha_mode)
    cube = trimesh.creation.box()
    cube.visual = trimesh.visual.TextureVisuals(material=material)
    cube.metadata.clear()
    return cube


def _create_unit_line(rgba: tuple[int, ...]) -> trimesh.path.Path3D:
    return trimesh.path.Path3D([Line([0, 1])], [[0, 0, 0], [0, 1, 0]], colors=[rgba], process=False)
