"""Keyframe selection: a small set of sharp frames that observe each surface from close range."""

import heapq
from collections.abc import Collection, Sequence

import numpy as np

from funscene.capture.frame_sampling import FrameSample
from funscene.scene.geometry import compute_voxel_keys

VOXEL_SIZE_M = 0.12
TARGET_PX_PER_M = 350  # a 4 cm knob then spans one patch of the detector's input
MAX_RANGE_M = 5.0
TARGET_VIEW_COUNT = 3  # a single observation is indistinguishable from a false positive
HORIZONTAL_SURFACE_WEIGHT = 0.15  # floors and table tops have few interactive elements
# The minimum quality-weighted surface area that a frame must add.
MIN_GAIN_M2 = 0.10
MIN_OVERVIEW_GAIN_M2 = 0.2
MIN_KEYFRAMES = 8


def select_keyframes(
    frame_samples: Sequence[FrameSample], up: np.ndarray, cached_names: Collection[str] = ()
) -> list[FrameSample]:
    """Select `frame_samples` that observe each surface `TARGET_VIEW_COUNT` times, in order.

    `up` (3,) is a unit vector. Frames named in `cached_names` are always selected, since their
    detections are already computed.
    """
    return _solve_set_cover(frame_samples, up, TARGET_VIEW_COUNT, MIN_GAIN_M2, cached_names)


def select_overview_frames(keyframes: Sequence[FrameSample], up: np.ndarray) -> list[FrameSample]:
    """Select `keyframes` that observe each large surface once. `up` (3,) is a unit vector."""
    return _solve_set_cover(keyframes, up, 1, MIN_OVERVIEW_GAIN_M2, ())


def _solve_set_cover(
    frame_samples: Sequence[FrameSample],
    up: np.ndarray,
    view_count: int,
    min_gain_m2: float,
    required_names: Collection[str],
) -> list[FrameSample]:
    """Run lazy greedy set cover. A voxel's value is the sum of its `view_count` best qualities."""
    reference_sharpness = np.quantile([sample.sharpness for sample in frame_samples], 0.75) + 1e-9
    coverages = [
        _compute_voxel_qualities(sample, up, reference_sharpness) for sample in frame_samples
    ]
    voxel_keys = np.unique(np.concatenate([keys for keys, _ in coverages]))
    voxel_rows = [np.searchsorted(voxel_keys, keys) for keys, _ in coverages]
    best_qualities = np.zeros((len(voxel_keys), view_count))
    selected_indices: list[int] = []

    def compute_gain_m2(index: int) -> float:
        improvements = coverages[index][1] - best_qualities[voxel_rows[index]].min(1)
        return float(improvements.clip(0).sum() * VOXEL_SIZE_M**2)

    def select_frame(index: int) -> None:
        selected_indices.append(index)
        worst_slots = voxel_rows[index], best_qualities[voxel_rows[index]].argmin(1)
        best_qualities[worst_slots] = np.maximum(best_qualities[worst_slots], coverages[index][1])

    for index, sample in enumerate(frame_samples):
        if sample.source.name in required_names:
            select_frame(index)
    # The objective is submodular, so a stale gain is an upper bound and few need recomputing.
    remaining_indices = set(range(len(frame_samples))) - set(selected_indices)
    heap = [(-compute_gain_m2(index), index) for index in remaining_indices]
    heapq.heapify(heap)
    while heap:
        _, index = heapq.heappop(heap)
        gain_m2 = compute_gain_m2(index)
        if heap and gain_m2 < -heap[0][0]:
            heapq.heappush(heap, (-gain_m2, index))
            continue
        if gain_m2 < min_gain_m2 and len(selected_indices) >= MIN_KEYFRAMES:
            break
        select_frame(index)
    return [frame_samples[index] for index in sorted(selected_indices)]


def _compute_voxel_qualities(
    sample: FrameSample, up: np.ndarray, reference_sharpness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys (V,) of the voxels that `sample` observes, and qualities (V,) in [0, 1]."""
    points, normals, valid_mask = sample.view.compute_points_and_normals()
    depths_m = sample.view.depth_m[valid_mask]
    to_camera = sample.view.camera.position - points
    incidence_cosines = (to_camera * normals).sum(1) / np.linalg.norm(to_camera, axis=1)
    # The detector resizes its input, so a resolution above wide VGA (854 px) adds nothing.
    focal_px = sample.source.camera.focal_px * min(1, 854 / max(sample.image_wh))
    point_qualities = (
        np.minimum(1, focal_px / depths_m / TARGET_PX_PER_M)
        * np.sqrt(incidence_cosines.clip(0))
        * np.where(np.abs(normals @ up) > 0.8, HORIZONTAL_SURFACE_WEIGHT, 1)
        * min(1, sample.sharpness / reference_sharpness) ** 2
        * (depths_m < MAX_RANGE_M)
    )
    keys, voxel_indices, point_counts = np.unique(
        compute_voxel_keys(points, VOXEL_SIZE_M), return_inverse=True, return_counts=True
    )
    # Down-weight voxels that contain little surface area, or only depth noise.
    areas_m2 = np.square(depths_m / sample.view.camera.focal_px)
    occupancy = np.minimum(1, 2 * np.bincount(voxel_indices, areas_m2, len(keys)) / VOXEL_SIZE_M**2)
    return keys, np.bincount(voxel_indices, point_qualities, len(keys)) / point_counts * occupancy
