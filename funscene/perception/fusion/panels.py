"""Refines panels (door and drawer faces) from their context: label, parent appliance and motion."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from funscene.capture.gravity_alignment import ManhattanFrame
from funscene.ontology.categories import get_category
from funscene.perception.fusion.motion import estimate_motion
from funscene.perception.fusion.scene_point_cloud import ScenePointCloud
from funscene.perception.fusion.track import assign_points_to_faces
from funscene.scene.geometry import OrientedBox, find_nearby_pairs
from funscene.scene.graph import Node

# For a panel to be an appliance's door.
MIN_APPLIANCE_CONFIDENCE = 0.7
MAX_APPLIANCE_DISTANCE_M = 0.06
DOOR_AREA_RATIO_RANGE = (0.25, 1.5)  # The panel's area over the appliance's frontal area.

MIN_STANDALONE_REFRIGERATOR_DOOR_CONFIDENCE = 0.9
# Smaller than a real room door, because it is often measured at an oblique angle.
MIN_ROOM_DOOR_WIDTH_M = 0.7
MIN_ROOM_DOOR_HEIGHT_M = 1.4
MAX_DRAWER_HEIGHT_M = 0.42
MAX_DRAWER_ABOVE_FLOOR_M = 1.4  # A higher drawer would be above eye level, so it is a flap.
NEIGHBOR_RADIUS_M = 1.0


def refine_panels(
    nodes: Sequence[Node],
    manhattan_frame: ManhattanFrame,
    fixed_label_ids: Collection[str],
    truncated_ids: Collection[str],
    point_cloud: ScenePointCloud,
) -> list[Node]:
    """Return copies of `nodes` with each panel's label, `part_of` and motion inferred.

    A handle on a panel also takes the panel's normal. Nodes in `fixed_label_ids` keep their label.
    `truncated_ids` are the nodes whose left or right edge was not observed.
    """
    refined_nodes = [node.model_copy() for node in nodes]
    nodes_by_family = defaultdict(list)
    for node in refined_nodes:
        nodes_by_family[get_category(node.label, node.kind).family].append(node)
    panels = nodes_by_family["front"]
    handles = nodes_by_family["grip"]
    boxes = [panel.to_box() for panel in panels]

    handles_by_panel = defaultdict(list)
    handle_centers = [handle.center for handle in handles]
    for handle_index, index in assign_points_to_faces(handle_centers, boxes).items():
        handles_by_panel[index].append(handles[handle_index])
        # A plane fitted to the whole panel is more accurate than one fitted around the handle.
        handles[handle_index].normal = panels[index].normal

    neighbor_boxes = defaultdict(list)
    centers = [box.center for box in boxes]
    for neighbor_index, index, _ in find_nearby_pairs(centers, boxes, NEIGHBOR_RADIUS_M):
        neighbor_boxes[index].append(boxes[neighbor_index])

    parent_appliances = _find_parent_appliances(panels, nodes_by_family["appliance"])
    for index, panel in enumerate(panels):
        appliance = parent_appliances.get(index)
        if appliance:
            panel.part_of = appliance.id
        if panel.id not in fixed_label_ids:
            panel.label = _infer_label(panel, handles_by_panel[index], appliance, manhattan_frame)
        is_complete = panel.id not in truncated_ids
        panel.motion = estimate_motion(
            panel, handles_by_panel[index], neighbor_boxes[index], is_complete, point_cloud
        )
    return refined_nodes


def _find_parent_appliances(panels: Sequence[Node], appliances: Sequence[Node]) -> dict[int, Node]:
    """Map the index of each of `panels` that is an appliance's door to that appliance."""
    nearby_pairs = find_nearby_pairs(
        [panel.center for panel in panels],
        [appliance.to_box() for appliance in appliances],
        MAX_APPLIANCE_DISTANCE_M,
    )
    min_ratio, max_ratio = DOOR_AREA_RATIO_RANGE
    parents = {}
    for panel_index, appliance_index, _ in nearby_pairs:
        appliance = appliances[appliance_index]
        area_ratio = np.prod(panels[panel_index].size[:2]) / max(np.prod(appliance.size[:2]), 1e-6)
        is_confident = (appliance.confidence or 0) > MIN_APPLIANCE_CONFIDENCE
        if is_confident and min_ratio < area_ratio < max_ratio:
            parents[panel_index] = appliance
    return parents


def _infer_label(
    panel: Node, handles: Sequence[Node], appliance: Node | None, manhattan_frame: ManhattanFrame
) -> str:
    if appliance:
        return f"{appliance.label} door"
    width, height = panel.size[:2]
    if panel.label == "cabinet door":
        if _is_drawer(panel.to_box(), handles, manhattan_frame):
            return "drawer"
        if width > MIN_ROOM_DOOR_WIDTH_M and height > MIN_ROOM_DOOR_HEIGHT_M:
            return "door"
    # The detector mistakes any glass or steel door with a long handle for a refrigerator's.
    is_uncertain = (panel.confidence or 0) < MIN_STANDALONE_REFRIGERATOR_DOOR_CONFIDENCE
    if panel.label == "refrigerator door" and is_uncertain:
        return "door" if height > MIN_ROOM_DOOR_HEIGHT_M else "cabinet door"
    return panel.label


def _is_drawer(box: OrientedBox, handles: Sequence[Node], manhattan_frame: ManhattanFrame) -> bool:
    """Test for a low, wide panel with centered `handles`. A door's handle is near one edge."""
    floor = manhattan_frame.floor
    if floor is not None and box.center @ manhattan_frame.up - floor >= MAX_DRAWER_ABOVE_FLOOR_M:
        return False
    width, height = box.size[:2]
    if height > MAX_DRAWER_HEIGHT_M or width < 1.1 * height:
        return False
    if not handles:
        return bool(width > 1.8 * height)
    right, up, _ = (np.mean([handle.center for handle in handles], axis=0) - box.center) @ box.axes
    # A nearly square panel with its handle along the top may be a door with an occluded bottom.
    return bool(abs(right) < 0.2 * width and (width > 1.5 * height or abs(up) < 0.3 * height))
