"""User annotation: back-projection of a box drawn in a keyframe to a node of the scene."""

import math

import numpy as np

from funscene.memory.keyframes import Keyframe
from funscene.perception.exemplars import infer_role_from_size
from funscene.scene.edits import Anchor, Edit, Mark
from funscene.scene.errors import RequestError
from funscene.scene.geometry import compute_facing_axes, matrix_to_quaternion, normalize_vectors
from funscene.scene.graph import Node, NodeView, round_vector
from funscene.store.scene_store import SceneSnapshot

MAX_LABEL_LENGTH = 60
MIN_SIDE_PX = 4
MIN_POINTS = 3
# Points further than this behind the nearest points in the box are treated as occluded.
MAX_SURFACE_DEPTH_M = 0.12


def create_mark_edit(
    snapshot: SceneSnapshot,
    keyframe: Keyframe,
    box_xyxy: tuple[float, float, float, float],
    label: str,
) -> Edit:
    """Return a `mark` edit that adds a node named `label` for the box drawn in `keyframe`.

    `box_xyxy` is in pixels at `keyframe.size_wh`. The node's depth and orientation come from the
    points of `snapshot.cloud` that project into the box.
    """
    label = label.strip().lower()
    top_left, bottom_right = np.reshape(box_xyxy, (2, 2)).clip(0, keyframe.size_wh).round()
    if not 0 < len(label) <= MAX_LABEL_LENGTH or ":" in label:
        raise RequestError(f"The label must have 1 to {MAX_LABEL_LENGTH} characters, and no colon.")
    if not (bottom_right - top_left >= MIN_SIDE_PX).all():
        raise RequestError(f"Drag a box of at least {MIN_SIDE_PX} pixels a side inside the image.")
    camera = keyframe.camera
    cloud = snapshot.cloud
    pixels, depths_m = camera.project_points(cloud["xyz"])
    is_in_box = (depths_m > 0.1) & ((pixels > top_left - 2) & (pixels < bottom_right + 2)).all(1)
    if is_in_box.sum() < MIN_POINTS or not snapshot.graph.nodes:
        raise RequestError(
            "The scan has no points in that box, or the scene has no nodes yet. "
            "Mark it in another frame."
        )
    max_depth_m = np.quantile(depths_m[is_in_box], 0.2) + MAX_SURFACE_DEPTH_M
    is_visible = is_in_box & (depths_m < max_depth_m)
    depth_m = float(np.median(depths_m[is_visible]))
    center = camera.backproject_pixels((top_left + bottom_right) / 2, np.array(depth_m))
    normal = normalize_vectors(cloud["normal"][is_visible].sum(0))
    axes = compute_facing_axes(normal, snapshot.graph.unit_up)
    width_m, height_m = (bottom_right - top_left) * depth_m / camera.focal_px
    thickness_m = max(0.02, np.ptp(cloud["xyz"][is_visible] @ axes[:, 2]))
    marked_node = Node(
        id="marked",
        kind=infer_role_from_size(label, max(width_m, height_m)),
        label=label,
        center=round_vector(center),
        size=round_vector((width_m, height_m, thickness_m)),
        rotation=round_vector(matrix_to_quaternion(axes), 5),
        normal=round_vector(axes[:, 2]),
        confidence=1,
        views=[NodeView(frame=keyframe.name, box_xyxy=(*top_left, *bottom_right), score=1)],
    )
    # The anchor identifies the scan, so it is a nearby node that a rebuild is likely to detect.
    anchor_node = min(
        snapshot.graph.nodes,
        key=lambda node: math.dist(node.center, center) + 5 * (1 - (node.confidence or 1)),
    )
    return Edit(
        change="mark",
        summary=f'there is a "{label}" where it was marked in {keyframe.name}',
        nodes=[Anchor.from_node(anchor_node)],
        mark=Mark(node=marked_node, camera=round_vector(camera.position)),
    )
