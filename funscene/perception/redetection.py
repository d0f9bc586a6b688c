"""View selection for re-detection: the capture's best frames of a node, cropped to the node."""

import heapq

import numpy as np

from funscene.capture.frame_sampling import FrameSample
from funscene.perception.backprojection import MAX_RANGE_M
from funscene.perception.scan_frames import ScanFrames
from funscene.scene.detections import compute_box_areas
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Node
from funscene.visualization.crops import CropWindow, compute_crop_window

VIEWS_PER_NODE = 2
CROP_SCALE = 1.3
MIN_CROP_FRACTION = 0.55  # Of the frame's shorter side, because the detector needs context.
MIN_BASELINE_M = 0.03  # Between two selected views. Closer views have correlated errors.
BOX_MARGIN_M = 0.04
TRUNCATION_EXTENSION_M = 0.15  # Added to each side of the box whose end was never observed.
OCCLUSION_TOLERANCE_M = 0.15
MIN_CORNER_DEPTH_M = 0.1
MIN_INCIDENCE_COSINE = 0.2
MIN_SCORED_DEPTH_M = 0.8  # A nearer view scores no higher.
KEYFRAME_SCORE_FACTOR = 0.7  # A frame that was not searched yet gives independent evidence.


def select_redetection_views(
    frames: ScanFrames, node: Node, truncation_mask: np.ndarray | None = None
) -> list[tuple[FrameSample, CropWindow]]:
    """Return up to `VIEWS_PER_NODE` frame samples that show `node`, best first, each with a crop.

    `truncation_mask` (2, 3) marks the low and high sides of the node's box past which it may
    continue. The crop is extended on those sides.
    """
    box = node.to_box()
    if truncation_mask is not None:
        offsets = truncation_mask * TRUNCATION_EXTENSION_M * np.array([[-1], [1]])
        center = box.center + box.axes @ offsets.mean(0)
        box = OrientedBox(center, box.size + offsets[1] - offsets[0], box.axes)
    heap = _score_views(frames, box, node.normal)
    heapq.heapify(heap)
    views: list[tuple[FrameSample, CropWindow]] = []
    while heap and len(views) < VIEWS_PER_NODE:
        _, index, box_xyxy = heapq.heappop(heap)
        sample = frames.report.frame_samples[index]
        position = sample.view.camera.position
        baselines_m = [np.linalg.norm(position - other.view.camera.position) for other, _ in views]
        if all(baseline_m > MIN_BASELINE_M for baseline_m in baselines_m):
            min_side_px = MIN_CROP_FRACTION * min(sample.image_wh)
            crop = compute_crop_window(box_xyxy, sample.image_wh, CROP_SCALE, min_side_px)
            views.append((sample, crop))
    return views


def _score_views(
    frames: ScanFrames, box: OrientedBox, normal: tuple[float, float, float] | None
) -> list[tuple[float, int, list[float]]]:
    """Return (negated score, sample index, projected xyxy box) for each sample that shows `box`."""
    margin_scale = 1 + BOX_MARGIN_M / box.size.clip(0.02).max()
    corners = box.center + (box.compute_corners() - box.center) * margin_scale
    indices = frames.camera_position_tree.query_ball_point(
        box.center, MAX_RANGE_M, return_sorted=True
    )
    scored_views = []
    for index in indices:
        sample = frames.report.frame_samples[index]
        camera = sample.source.camera
        [depth_m], [measured_depth_m] = sample.view.sample_depths(box.center[None])
        min_unoccluded_depth_m = depth_m - OCCLUSION_TOLERANCE_M - box.size[2]
        if not (measured_depth_m > min_unoccluded_depth_m or measured_depth_m == 0):
            continue  # Outside the image, or occluded.
        pixels, corner_depths_m = camera.project_points(corners)
        to_camera = camera.position - box.center
        incidence_cosine = 1 if normal is None else to_camera @ normal / np.linalg.norm(to_camera)
        if corner_depths_m.min() > MIN_CORNER_DEPTH_M and incidence_cosine > MIN_INCIDENCE_COSINE:
            box_xyxy = np.r_[pixels.min(0), pixels.max(0)]
            clipped_xyxy = box_xyxy.clip(0, np.tile(sample.image_wh, 2))
            visible_fraction = compute_box_areas(clipped_xyxy) / compute_box_areas(box_xyxy).clip(
                1e-6
            )
            novelty = KEYFRAME_SCORE_FACTOR if sample.source.name in frames.keyframe_names else 1
            quality = visible_fraction**2 * novelty * sample.sharpness * np.sqrt(incidence_cosine)
            score = quality / max(depth_m, MIN_SCORED_DEPTH_M)
            scored_views.append((-score, index, clipped_xyxy.tolist()))
    return scored_views
