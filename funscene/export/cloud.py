"""Exports the labeled point cloud as PLY or PCD, with a CSV legend of the labels."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyParseError

from funscene.export.export_data import ExportData, parse_point_label
from funscene.export.tables import write_table
from funscene.registration.open3d_loader import load_open3d
from funscene.scene.errors import RequestError

MAX_FLOAT32_COORDINATE_M = 8000  # Below this, float32 has a resolution of 0.5 mm.
LEGEND_COLUMNS = ("node", "id", "kind", "label", "points")


def write_labeled_cloud(data: ExportData, path: Path, legend_path: Path) -> None:
    """Write the points to `path` (.ply or .pcd), and a row for each label to `legend_path`."""
    points = data.build_point_cloud()
    if not len(points):
        raise RequestError(
            "This scene has no points, only a graph. Export that as .glb, .graphml or .csv."
        )
    fits_float32 = np.abs(points["xyz"]).max() < MAX_FLOAT32_COORDINATE_M
    if not fits_float32 and path.suffix.lower() == ".pcd":
        raise RequestError(
            f"This scene is too far from the origin (over {MAX_FLOAT32_COORDINATE_M} m) for .pcd, "
            "whose readers use float32. Export it as .ply, or choose a nearer frame with --frame."
        )
    o3d = load_open3d()
    cloud = o3d.t.geometry.PointCloud()
    attributes = {
        "positions": points["xyz"].astype(np.float32 if fits_float32 else np.float64),
        "normals": points["normal"],
        "colors": points["rgb"],
        "node": points["node"][:, None],
    }
    for name, values in attributes.items():
        cloud.point[name] = o3d.core.Tensor(np.ascontiguousarray(values))
    is_written = o3d.t.io.write_point_cloud(str(path), cloud)
    body_size = sum(values.nbytes for values in attributes.values())
    if not is_written or path.stat().st_size < body_size or is_truncated_ply(path):
        raise OSError("Open3D wrote an incomplete file; the disk may be full")

    point_counts = dict(zip(*np.unique(points["node"], return_counts=True), strict=True))
    rows = (
        {
            "node": point_label,
            "id": node.id,
            "kind": node.kind,
            "label": node.label,
            "points": point_counts[point_label],
        }
        for node in data.nodes
        if (point_label := parse_point_label(node.id)) in point_counts
    )
    write_table(legend_path, LEGEND_COLUMNS, rows)


def is_truncated_ply(path: Path) -> bool:
    """Return whether `path` is a PLY file with less data than its header declares.

    Open3D reports success for a PLY file that a full disk truncated.
    """
    if path.suffix.lower() != ".ply":
        return False
    try:
        # With a fixed number of indices in a face, plyfile memory-maps the data.
        PlyData.read(str(path), known_list_len={"face": {"vertex_indices": 3}})
    except PlyParseError:
        return True
    return False
