"""Infers cabinets from groups of adjacent, coplanar cabinet doors and drawers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from funscene.ontology.categories import get_category
from funscene.perception.fusion.scene_point_cloud import ScenePointCloud
from funscene.scene.geometry import OrientedBox, find_nearby_pairs
from funscene.scene.graph import Node

MAX_GAP_M = 0.14  # between the boxes of two adjacent panels of one cabinet
MAX_PLANE_OFFSET_M = 0.06  # between the planes of those panels
MAX_DEPTH_M = 0.75
MIN_DEPTH_POINTS = 30  # on the top and sides of a cabinet, to estimate its depth


def group_adjacent_panels(nodes: Sequence[Node]) -> list[list[Node]]:
    """Return the connected components of the adjacent cabinet doors and drawers in `nodes`.

    Panels that are already `part_of` another node are excluded.
    """
    panels = [
        node
        for node in nodes
        if node.part_of is None
        and get_category(node.label, node.kind).name in ("cabinet door", "drawer")
    ]
    boxes = [panel.to_box() for panel in panels]
    components = DisjointSet(range(len(panels)))
    for index, other_index, _ in find_nearby_pairs([box.center for box in boxes], boxes, 1.2):
        if _is_adjacent(boxes[index], boxes[other_index]):
            components.merge(index, other_index)
    groups = defaultdict(list)
    for index, panel in enumerate(panels):
        groups[components[index]].append(panel)
    return list(groups.values())


def _is_adjacent(box: OrientedBox, other: OrientedBox) -> bool:
    offset = np.abs((box.center - other.center) @ other.axes)
    gap_m = (offset - (box.size + other.size) / 2)[:2].max()
    is_parallel = box.axes[:, 2] @ other.axes[:, 2] > 0.95
    return bool(gap_m < MAX_GAP_M and offset[2] < MAX_PLANE_OFFSET_M and is_parallel)


def estimate_cabinet_box(panels: Sequence[Node], point_cloud: ScenePointCloud) -> OrientedBox:
    """Return the bounding box of `panels`, extended backward to the cabinet's observed depth.

    The depth comes from the points of `point_cloud` on the top and sides behind the panels. The
    box has the axes of the largest panel.
    """
    axes = max(panels, key=lambda panel: panel.size[0] * panel.size[1]).to_box().axes
    corners = np.vstack([panel.to_box().compute_corners() for panel in panels])
    bounds = np.quantile(corners @ axes, [0, 1], axis=0)
    face = OrientedBox.from_bounds(bounds, axes)
    radius_m = np.linalg.norm(face.size) / 2 + MAX_DEPTH_M
    points, normals = point_cloud.query_neighborhood(face.center, axes, radius_m)
    is_within_outline = (np.abs(points[:, :2]) < face.size[:2] / 2 + 0.1).all(1)
    is_top_or_side = np.abs(normals[:, 2]) < 0.5
    is_behind = (points[:, 2] < -0.05) & (points[:, 2] > -MAX_DEPTH_M)
    depths_m = -points[is_within_outline & is_top_or_side & is_behind, 2]
    if len(depths_m) >= MIN_DEPTH_POINTS:
        bounds[0, 2] = min(bounds[0, 2], bounds[:, 2].mean() - np.quantile(depths_m, 0.95))
    return OrientedBox.from_bounds(bounds, axes)
