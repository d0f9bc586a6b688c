"""Bounds of boxes along shared axes: (2, 3) arrays of the lower and upper coordinates in metres."""

import numpy as np

from funscene.scene.geometry import OrientedBox

MIN_PARALLEL_COSINE = 0.85  # between the normals of two boxes that are treated as parallel


def project_bounds(
    box: OrientedBox, truncation_mask: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds and the (2, 3) truncation mask of `box` along `axes` (right, up, out)."""
    if box.axes[:, 2] @ axes[:, 2] > MIN_PARALLEL_COSINE:
        # Ignore the rotation, so that a few degrees of noise do not thicken a panel.
        half_size = box.size / 2
    else:
        half_size = box.compute_half_extents(axes)
        truncation_mask = truncation_mask & [False, True, False]  # only the up axis is shared
    return box.center @ axes + np.outer([-1, 1], half_size), truncation_mask


def intersect_bounds(bounds: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the intersection. On an axis with no overlap, the lower bound exceeds the upper."""
    return np.array([np.maximum(bounds[0], other[0]), np.minimum(bounds[1], other[1])])


def unite_bounds(bounds: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the smallest bounds that contain both `bounds` and `other`."""
    return np.array([np.minimum(bounds[0], other[0]), np.maximum(bounds[1], other[1])])
