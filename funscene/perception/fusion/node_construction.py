"""Converts tracks, and groups of adjacent panels, into scene graph nodes."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from funscene.capture.frame_sampling import FrameSample
from funscene.capture.gravity_alignment import ManhattanFrame
from funscene.perception.fusion.cabinets import estimate_cabinet_box
from funscene.perception.fusion.color_names import classify_color
from funscene.perception.fusion.scene_point_cloud import ScenePointCloud
from funscene.perception.fusion.track import Track
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Node, NodeView, round_vector

MIN_CEILING_LIGHT_HEIGHT_M = 1.45  # From the floor to the bottom of its box.
MAX_VIEWS_PER_NODE = 9  # The number of views that the paper captions.


def create_track_node(
    node_id: str,
    track: Track,
    label: str,
    box: OrientedBox,
    confidence: float,
    samples: Mapping[str, FrameSample],
) -> Node:
    """Return the node for `track`. `samples` maps the name of each searched frame to its sample.

    If `box` is not `track.box`, because a panel was merged or split, then each view's 2D box is
    the projection of `box` and not the detected one.
    """
    views = [
        NodeView(
            frame=observation.frame,
            box_xyxy=round_vector(observation.box_xyxy, 1)
            if box is track.box
            else _project_box(box, samples[observation.frame]),
            score=round(observation.score, 3),
        )
        for observation in track.best_views(MAX_VIEWS_PER_NODE)
    ]
    points = track.collect_points(box)
    return Node(
        id=node_id,
        kind=track.category.role,
        label=label,
        normal=round_vector(box.axes[:, 2]) if track.is_planar else None,
        colour=classify_color(points["rgb"]) if len(points) else None,
        confidence=round(confidence, 3),
        views=views,
        **_get_box_fields(box),
    )


def create_cabinet_node(
    node_id: str,
    panels: Sequence[Node],
    point_cloud: ScenePointCloud,
    samples: Mapping[str, FrameSample],
) -> Node:
    """Return the cabinet around the adjacent `panels`. `samples` is as for `create_track_node`.

    It takes its color, normal, confidence and best frame from the most confident panel.
    """
    box = estimate_cabinet_box(panels, point_cloud)
    best_panel = max(panels, key=lambda panel: panel.confidence or 0)
    views = [
        NodeView(
            frame=view.frame, box_xyxy=_project_box(box, samples[view.frame]), score=view.score
        )
        for view in (best_panel.views or [])[:1]
    ]
    fields = {"id": node_id, "label": "cabinet", "motion": None, "views": views}
    return best_panel.model_copy(update=fields | _get_box_fields(box))


def infer_track_label(
    track: Track, manhattan_frame: ManhattanFrame, point_cloud: ScenePointCloud
) -> str:
    """Return the label of `track`, choosing between "lamp" and "ceiling light" by geometry.

    A light that is high and rests on no surface is hardwired, like any ceiling light.
    """
    label = track.label
    if manhattan_frame.floor is None or label not in ("lamp", "ceiling light"):
        return label
    bottom_m = track.box.center @ manhattan_frame.up - track.box.size[1] / 2 - manhattan_frame.floor
    if bottom_m < MIN_CEILING_LIGHT_HEIGHT_M:
        return "lamp"
    if bottom_m > MIN_CEILING_LIGHT_HEIGHT_M and not point_cloud.has_support_surface(track.box):
        return "ceiling light"
    return label


def _project_box(box: OrientedBox, sample: FrameSample) -> tuple[float, ...]:
    """Return the xyxy pixel bounds of `box` in the frame of `sample`, clipped to the image."""
    pixels, _ = sample.source.camera.project_points(box.compute_corners())
    pixels = pixels.clip(0, sample.image_wh)
    return round_vector(np.r_[pixels.min(0), pixels.max(0)], 1)


def _get_box_fields(box: OrientedBox) -> dict[str, tuple[float, ...]]:
    return {
        "center": round_vector(box.center),
        "size": round_vector(box.size),
        "rotation": round_vector(Rotation.from_matrix(box.axes).as_quat(), 5),
    }
