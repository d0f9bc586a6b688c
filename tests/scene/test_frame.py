"""Projection and back-projection."""

import numpy as np
from hypothesis import given
from scipy.spatial.transform import Rotation

from funscene.scene.frame import Camera
from tests.support import raycast_room
from tests.support.strategies import RANDOM_GENERATORS


@given(RANDOM_GENERATORS)
def test_projection_inverts_backprojection(rng):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.random(rng=rng).as_matrix()
    pose[:3, 3] = rng.normal(0, 100, 3)
    camera = Camera(raycast_room.INTRINSICS, pose)
    pixels = rng.uniform(0, 300, (5, 2))
    depths_m = rng.uniform(0.3, 5, 5)
    actual_pixels, actual_depths_m = camera.project_points(
        camera.backproject_pixels(pixels, depths_m)
    )
    assert np.allclose(actual_pixels, pixels) and np.allclose(actual_depths_m, depths_m)


def test_subsampled_view_backprojects_onto_floor_plane():
    view = raycast_room.render_frame(raycast_room.create_camera_path()[0]).subsample_pixels(4)
    points, normals, _ = view.compute_points_and_normals()
    assert np.median(np.abs(points[normals[:, 2] > 0.999, 2])) < 1e-6
