"""Merges panels that the detector over-segmented, where the images show no seam between them.

In photos, a handle near the top of a cabinet usually belongs to a drawer, so the detector reports
a drawer above a door even on a single flat panel. Separate panels have a dark gap between them.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from scipy.ndimage import map_coordinates, maximum_filter1d

from funscene.perception.fusion.bounds import intersect_bounds, project_bounds, unite_bounds
from funscene.perception.fusion.track import Track, assign_parts_to_parents
from funscene.scene.frame import Frame
from funscene.scene.geometry import OrientedBox, find_nearby_pairs

SAMPLE_STEP_M = 0.003  # perpendicular to the seam
SEARCH_MARGIN_M = 0.05  # on each side of the boundary between the two boxes
SEGMENT_COUNT = 6  # along the seam
SAMPLES_PER_SEGMENT = 8
MIN_CONTRAST = 0.05  # of a seam, as a fraction of the panel's brightness
MAX_VIEWS_PER_TRACK = 3
MAX_GAP_M = 0.12
MAX_FRAGMENT_WIDTH_M = 0.16
MIN_PX_PER_M = 150  # at a lower resolution, a 3 mm gap is not visible


def merge_split_panels(
    tracks: Sequence[Track],
    handles: Sequence[Track],
    load_frame: Callable[[str], Frame],
    protected_tracks: Collection[Track],
) -> tuple[dict[Track, OrientedBox], set[Track]]:
    """Merge each panel without a handle into an adjacent one with a handle, if no seam is visible.

    Two panels that both have handles are never merged, and `protected_tracks` are never merged
    into another. `load_frame` maps a frame's name to the frame. No track is modified.

    Returns the enlarged box of each merge target, and the set of panels merged into them.
    """
    panels = [track for track in tracks if track.category.family == "front"]
    panels_with_handle = set(assign_parts_to_parents(handles, panels).values())
    boxes = [panel.box for panel in panels]
    pairs = find_nearby_pairs([box.center for box in boxes], boxes, 0.6)
    merged_boxes: dict[Track, OrientedBox] = {}
    merged_fragments: set[Track] = set()
    for fragment_index, target_index, _ in sorted(pairs, key=lambda pair: pair[2]):
        fragment, target = panels[fragment_index], panels[target_index]
        if (
            fragment in panels_with_handle
            or fragment in merged_fragments
            or fragment in protected_tracks
            or target not in panels_with_handle
        ):
            continue
        target_box = merged_boxes.get(target, target.box)
        merged_box = _merge_panel_boxes(target_box, fragment, target, load_frame)
        if merged_box is not None:
            merged_boxes[target] = merged_box
            merged_fragments.add(fragment)
    return merged_boxes, merged_fragments


def _merge_panel_boxes(
    target_box: OrientedBox, fragment: Track, target: Track, load_frame: Callable[[str], Frame]
) -> OrientedBox | None:
    """Return `target_box` extended over `fragment`, or None unless they are one panel."""
    axes = target_box.axes
    if axes[:, 2] @ fragment.box.axes[:, 2] < 0.95:
        return None
    target_bounds, _ = project_bounds(target_box, target.truncation_mask, axes)
    fragment_bounds, _ = project_bounds(fragment.box, fragment.truncation_mask, axes)
    lower, upper = intersect_bounds(target_bounds, fragment_bounds)
    union = unite_bounds(target_bounds, fragment_bounds)
    axis_ious = (upper - lower)[:2] / (union[1] - union[0])[:2]
    # A seam would run along the axis (0 is right, 1 is up) on which the boxes overlap more.
    seam_axis, cross_axis = (0, 1) if axis_ious[0] > axis_ious[1] else (1, 0)
    face_offset = target_bounds[1, 2]
    if (
        axis_ious[seam_axis] < 0.55
        or lower[cross_axis] - upper[cross_axis] > MAX_GAP_M
        or abs(face_offset - fragment_bounds[1, 2]) > 0.04
    ):
        return None
    # Vertical seams between identical doors are often too faint to detect, so panels are merged
    # horizontally only if one of them is narrow.
    if seam_axis == 1 and min(target_box.size[0], fragment.box.size[0]) > MAX_FRAGMENT_WIDTH_M:
        return None

    # Search around the boundary, but exclude the outer edges, which would be taken for a seam.
    start, stop = sorted([lower[cross_axis], upper[cross_axis]])
    start = max(start - SEARCH_MARGIN_M, union[0, cross_axis] + SEARCH_MARGIN_M / 2)
    stop = min(stop + SEARCH_MARGIN_M, union[1, cross_axis] - SEARCH_MARGIN_M / 2)
    cross_coordinates = np.arange(start, max(stop, start + 10 * SAMPLE_STEP_M), SAMPLE_STEP_M)
    seam_coordinates = np.linspace(
        lower[seam_axis] + 0.02, upper[seam_axis] - 0.02, SAMPLES_PER_SEGMENT * SEGMENT_COUNT
    )
    grid = np.full((len(cross_coordinates), len(seam_coordinates), 3), face_offset)
    grid[..., cross_axis] = cross_coordinates[:, None]
    grid[..., seam_axis] = seam_coordinates
    contrast = _compute_median_contrast(grid @ axes.T, (fragment, target), load_frame)
    if contrast is None or contrast > MIN_CONTRAST:
        return None

    # The larger of the two gives the better estimate of the panel's extent along the seam.
    larger_bounds = max(
        target_bounds,
        fragment_bounds,
        key=lambda bounds: bounds[1, cross_axis] - bounds[0, cross_axis],
    )
    union[:, seam_axis] = larger_bounds[:, seam_axis]
    union[:, 2] = target_bounds[:, 2]
    return OrientedBox.from_bounds(union, axes)


def _compute_median_contrast(
    grid: np.ndarray, tracks: Sequence[Track], load_frame: Callable[[str], Frame]
) -> float | None:
    """Return the median seam contrast over the best views of `tracks`; None if none is usable."""
    frame_names = dict.fromkeys(
        observation.frame
        for track in tracks
        for observation in track.best_views(MAX_VIEWS_PER_TRACK)
    )
    contrasts = [
        contrast
        for frame_name in frame_names
        if (contrast := compute_seam_contrast(load_frame(frame_name), grid)) is not None
    ]
    return float(np.median(contrasts)) if contrasts else None


def compute_seam_contrast(frame: Frame, grid: np.ndarray) -> float | None:
    """Return the relative contrast of the strongest dark line along the rows of `grid`.

    `grid` holds (rows, columns, 3) world points. The line must be present in all but one of
    `SEGMENT_COUNT` segments of a row. Returns None if the grid is occluded in `frame`, lies
    outside it, or is imaged at less than `MIN_PX_PER_M`.
    """
    expected_depths_m, measured_depths_m = frame.sample_depths(grid.reshape(-1, 3))
    visible_fraction = (np.abs(expected_depths_m - measured_depths_m) < 0.1).mean()
    depth_m = expected_depths_m.mean()
    if visible_fraction < 0.8 or frame.camera.focal_px < MIN_PX_PER_M * depth_m:
        return None
    x, y = np.moveaxis(frame.camera.project_points(grid)[0], -1, 0)
    intensities = sum(
        map_coordinates(frame.rgb[..., channel], [y, x], np.float32, order=1, mode="nearest")
        for channel in range(3)
    )
    profiles = np.median(np.reshape(intensities, (len(grid), SEGMENT_COUNT, -1)), axis=2)
    # Compare each row with the rows about 2.5 pixels away on both sides.
    row_offset = max(3, round(2.5 * depth_m / frame.camera.focal_px / SAMPLE_STEP_M))
    row_offset = min(row_offset, (len(grid) - 1) // 2)
    background = np.minimum(profiles[: -2 * row_offset], profiles[2 * row_offset :])
    contrasts = (background - profiles[row_offset:-row_offset]) / (background + 30)
    # The plane estimate is inexact, so allow the line to shift by a few rows between segments.
    return float(np.sort(maximum_filter1d(contrasts, 5, axis=0), axis=1)[:, 1].max())
