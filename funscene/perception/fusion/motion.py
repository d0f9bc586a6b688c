"""Estimates the articulation of a door or drawer from its geometry: joint type, axis and origin."""

from collections.abc import Sequence

import numpy as np

from funscene.ontology.categories import get_category
from funscene.perception.fusion.scene_point_cloud import ScenePointCloud
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Motion, Node, round_vector

# Of the panel's width. A handle closer to the center does not determine the hinge's side.
MIN_HANDLE_OFFSET_FRACTION = 0.2
DOOR_THICKNESS_RANGE_M = (0.018, 0.08)
# A room door is flush with its wall if the wall protrudes by less than MAX_FLUSH_OFFSET_M, and
# recessed if it protrudes by more than MIN_RECESS_OFFSET_M.
MAX_FLUSH_OFFSET_M = 0.03
MIN_RECESS_OFFSET_M = 0.06
MIN_CONFIDENCE = 0.6  # the edges of a panel with a lower confidence are unreliable
MIN_DOOR_WIDTH_M = 0.55
BOTTOM_HINGED_LABELS = ("oven door", "dishwasher door")


def estimate_motion(
    panel: Node,
    handles: Sequence[Node],
    neighbors: Sequence[OrientedBox],
    is_fully_observed: bool,
    point_cloud: ScenePointCloud,
) -> Motion:
    """Return the motion of `panel`; its type is "unknown" if the geometry is ambiguous.

    `handles` are the handles on the panel, and `neighbors` the boxes of the panels near it.
    `is_fully_observed` says whether both of its vertical edges were observed.
    """
    box = panel.to_box()
    category_name = get_category(panel.label, "object").name
    right, up, out = box.axes.T
    width, height = box.size[:2]
    if category_name == "drawer":
        return Motion(type="slide", axis=round_vector(out), origin=panel.center)
    is_room_door = category_name == "door"
    is_reliable = (panel.confidence or 0) > MIN_CONFIDENCE and (
        not is_room_door or width > MIN_DOOR_WIDTH_M
    )
    if not (handles and is_fully_observed and is_reliable):
        return Motion(type="unknown")

    handle_centers = np.array([handle.center for handle in handles])
    lateral_offsets, vertical_offsets = ((handle_centers - box.center) @ box.axes[:, :2]).T
    min_offset_m = MIN_HANDLE_OFFSET_FRACTION * width
    if (
        panel.label in BOTTOM_HINGED_LABELS
        and vertical_offsets.min() > 0.2 * height
        and abs(lateral_offsets.mean()) < min_offset_m
    ):
        origin = box.center - up * height / 2
        return Motion(type="hinge", axis=round_vector(right), origin=round_vector(origin))

    handle_side = np.sign(lateral_offsets.mean())  # -1 for left, 1 for right
    are_off_center = (handle_side * lateral_offsets > min_offset_m).all()
    if not are_off_center or _has_offset_neighbor(box, -handle_side, neighbors):
        return Motion(type="unknown")
    swing_direction = _estimate_swing_direction(box, point_cloud) if is_room_door else 1
    if swing_direction == 0:
        return Motion(type="unknown")
    axis = -handle_side * swing_direction * up
    origin = box.center - handle_side * right * width / 2
    return Motion(type="hinge", axis=round_vector(axis), origin=round_vector(origin))


def _has_offset_neighbor(box: OrientedBox, side: float, neighbors: Sequence[OrientedBox]) -> bool:
    """Whether the panel next to `box` on `side` (-1 left, 1 right) is offset by a door's thickness.

    That indicates sliding doors, which run on two parallel rails.
    """
    min_thickness_m, max_thickness_m = DOOR_THICKNESS_RANGE_M
    for neighbor in neighbors:
        lateral_m, vertical_m, depth_m = (neighbor.center - box.center) @ box.axes
        is_parallel = neighbor.axes[:, 2] @ box.axes[:, 2] > 0.95
        is_adjacent = 0 < lateral_m * side < (box.size[0] + neighbor.size[0]) / 2 + 0.08
        is_same_height = abs(vertical_m) < box.size[1] / 4
        is_offset = min_thickness_m < abs(depth_m) < max_thickness_m
        if is_parallel and is_adjacent and is_same_height and is_offset:
            return True
    return False


def _estimate_swing_direction(box: OrientedBox, point_cloud: ScenePointCloud) -> int:
    """Return 1 if a room door opens toward the viewer, -1 if away, and 0 if unknown.

    A door is flush with the wall on the side toward which it opens.
    """
    points, normals = point_cloud.query_neighborhood(box.center, box.axes, box.size[0] / 2 + 0.6)
    is_beside_door = (np.abs(points[:, 0]) > box.size[0] / 2 + 0.12) & (np.abs(points[:, 2]) < 0.4)
    wall_offsets_m = points[is_beside_door & (normals[:, 2] > 0.9), 2] - box.size[2] / 2
    if len(wall_offsets_m) < 20:
        return 0
    wall_offset_m = np.median(wall_offsets_m)
    if wall_offset_m < MAX_FLUSH_OFFSET_M:
        return 1
    return -1 if wall_offset_m > MIN_RECESS_OFFSET_M else 0
