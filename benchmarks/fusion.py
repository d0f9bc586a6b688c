"""Times back-projection and fusion of masks against a baseline that processes each mask alone.

The boxes are the default detectors' on the keyframes. Each mask is the part of its box that lies
near the box's median depth. Both methods get the same masks, and frames that are already decoded.
"""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.building import get_or_build_scene
from funscene.capture.reader_registry import open_capture
from funscene.capture.validation import validate_capture
from funscene.memory.cache import ResultCache, compute_content_key
from funscene.models.presets import create_perception_models
from funscene.ontology.categories import get_category
from funscene.perception.backprojection import backproject_detection
from funscene.perception.detection_prompts import get_label_role
from funscene.perception.fusion.object_map import ObjectMap
from funscene.perception.overview_frames import OverviewFrames
from funscene.perception.scan_frames import ScanFrames
from funscene.registration.open3d_loader import load_open3d
from funscene.scene.frame import Frame
from funscene.scene.progress import Progress
from funscene.scene.settings import Settings

MIN_SCORE = 0.25  # The paper's threshold for objects.
MAX_DEPTH_OFFSET_M = 0.4  # From the box's median depth, for a pixel to be in the mask.


class MaskedDetection(NamedTuple):
    """A detection with an (H, W) boolean mask."""

    box_xyxy: np.ndarray
    score: float
    label: str
    mask: np.ndarray


type FrameDetections = list[tuple[Frame, list[MaskedDetection]]]


def _load_detections(
    frame: Frame, cache: ResultCache, identities: list[str]
) -> list[MaskedDetection]:
    detections = []
    for identity in identities:
        arrays = cache.get(compute_content_key(identity, frame.rgb, []))
        for box_xyxy, score, label in zip(*arrays, strict=True):
            x0, y0, x1, y1 = np.rint(box_xyxy).astype(int)
            depth_m = frame.depth_m[y0:y1, x0:x1]
            if score > MIN_SCORE and depth_m.any():
                mask = np.zeros(frame.depth_m.shape, bool)
                median_depth_m = np.median(depth_m[depth_m > 0])
                mask[y0:y1, x0:x1] = np.abs(depth_m - median_depth_m) < MAX_DEPTH_OFFSET_M
                detections.append(MaskedDetection(np.array(box_xyxy), score, label, mask))
    return detections


def _run_baseline(frame_detections: FrameDetections) -> None:
    """Back-project each mask, downsample to 1 cm voxels, and keep DBSCAN's largest cluster."""
    open3d = load_open3d()
    for frame, detections in frame_detections:
        for detection in detections:
            y, x = np.nonzero(detection.mask & (frame.depth_m > 0))
            points = frame.camera.backproject_pixels(np.c_[x, y], frame.depth_m[y, x])
            cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
            cloud = cloud.voxel_down_sample(0.01)
            clusters = np.array(cloud.cluster_dbscan(0.1, 10))
            if (clusters >= 0).any():
                largest_cluster = np.bincount(clusters[clusters >= 0]).argmax()
                cloud.select_by_index(np.flatnonzero(clusters == largest_cluster))


def _run_fusion(frames: ScanFrames, frame_detections: FrameDetections) -> int:
    """Back-project and fuse `frame_detections`, and return the number of nodes."""
    object_map = ObjectMap(frames, OverviewFrames(frozenset(frames.keyframe_names)))
    axes = frames.report.manhattan_frame.axes
    for frame, detections in frame_detections:
        observations = []
        for box_xyxy, score, label, mask in detections:
            category = get_category(label, get_label_role(label))
            observation = backproject_detection(
                frame, box_xyxy, category, {label: score}, axes, mask
            )
            if observation:
                observations.append(observation)
        object_map.add_observations(observations)
    nodes, _ = object_map.extract_nodes()
    return len(nodes)


def run_benchmark(capture_path: Path, temporary_directory: Path) -> None:
    """Print both methods' times for `capture_path`, building it in `temporary_directory`."""
    scene_path = get_or_build_scene(capture_path, temporary_directory)
    cache = ResultCache(scene_path / "cache" / "results.sqlite")
    report = validate_capture(open_capture(capture_path), Progress())
    identities = create_perception_models(Settings()).identities
    frames_by_name = {sample.source.name: sample.source.load_frame() for sample in report.keyframes}
    frame_detections = [
        (frame, _load_detections(frame, cache, identities)) for frame in frames_by_name.values()
    ]
    frames = ScanFrames(report, report.keyframes, frames_by_name.__getitem__)
    load_open3d()

    start_time = time.perf_counter()
    node_count = _run_fusion(frames, frame_detections)
    fusion_s = time.perf_counter() - start_time
    start_time = time.perf_counter()
    _run_baseline(frame_detections)
    baseline_s = time.perf_counter() - start_time

    mask_count = sum(len(detections) for _, detections in frame_detections)
    print(f"{mask_count} masks in {len(frame_detections)} frames, fused into {node_count} nodes")
    print(
        f"fusion {fusion_s:.2f} s; baseline {baseline_s:.2f} s; "
        f"{baseline_s / fusion_s:.1f} times faster"
    )
