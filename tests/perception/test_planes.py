"""Vertical plane fitting, and measurement of rectangles on a plane."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from funscene.perception.planes import Plane, compute_enclosed_rectangle, fit_vertical_plane
from funscene.scene.frame import Camera
from funscene.scene.geometry import compute_facing_axes
from tests.support import raycast_room
from tests.support.strategies import RANDOM_GENERATORS

UP = np.array([0.0, 0, 1])


@given(RANDOM_GENERATORS)
def test_vertical_plane_fit_is_robust_to_outliers(rng):
    axes = compute_facing_axes(np.array([rng.uniform(-1, 1), -1, 0]), UP)
    center = np.array([0, 2, 1])
    inliers = np.c_[rng.uniform(-0.3, 0.3, (300, 2)), rng.normal(0, 0.004, 300)] @ axes.T + center
    outliers = rng.uniform([-0.3, 1.2, 0.7], [0.3, 2, 1.3], (200, 3))
    plane = fit_vertical_plane(np.vstack([inliers, outliers]), UP, np.array([0, 0, 1.0]))
    assert plane.axes[:, 2] @ axes[:, 2] > np.cos(np.radians(2))
    assert abs(plane.compute_signed_distances(center)) < 0.005


@given(st.floats(-1.3, 1.3), st.floats(0.3, 1.8), st.floats(-0.15, 0.15))
def test_enclosed_rectangle_is_recovered_from_oblique_view(camera_x, camera_z, roll_rad):
    pose = raycast_room.look_at((camera_x, 0, camera_z), (0, 1.5, 0.7), roll_rad)
    camera = Camera(raycast_room.INTRINSICS, pose)
    corners = np.array([(x, 1.5, z) for x, z in product((-0.25, 0.25), (0.6, 0.8))])
    pixels = camera.project_points(corners)[0] + 0.5
    plane = Plane(compute_facing_axes(np.array([0, -1.0, 0]), UP), -1.5, 1)
    bounds = compute_enclosed_rectangle(camera, np.r_[pixels.min(0), pixels.max(0)], plane)
    assert np.allclose(bounds, [[-0.25, 0.6], [0.25, 0.8]], atol=0.012)
