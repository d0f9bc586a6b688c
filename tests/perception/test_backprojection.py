"""Known-answer tests of back-projection, on synthetic depth images of rectangles on a wall.

The world's axes are right, up and out of the wall, which is the plane z = 0.
"""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from funscene.ontology.categories import CATEGORIES
from funscene.perception.backprojection import THICKNESS_M, backproject_detection
from funscene.scene.frame import Camera, Frame

WIDTH, HEIGHT = 640, 480
INTRINSICS = np.array([[500, 0, (WIDTH - 1) / 2], [0, 500, (HEIGHT - 1) / 2], [0, 0, 1]])
ROOM_AXES = np.eye(3)
DEPTH_NOISE_M = 0.001


def create_camera(yaw_degrees=0, roll_degrees=0):
    """Return a camera that looks at the origin from a distance of 1.5 m."""
    rotation = Rotation.from_euler("zy", [roll_degrees, yaw_degrees], degrees=True).as_matrix()
    pose = np.eye(4)
    pose[:3, :3] = rotation @ np.diag([1, -1, -1])
    pose[:3, 3] = rotation @ [0, 0, 1.5]
    return Camera(INTRINSICS, pose)


def render_rectangle(camera, center, size_wh):
    """Return a frame of a dark rectangle parallel to a light wall, and its clipped 2D box."""
    rays = camera.compute_rays(np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), -1))
    wall_depths_m = -camera.position[2] / rays[..., 2]
    rectangle_depths_m = (center[2] - camera.position[2]) / rays[..., 2]
    offsets = camera.position + rays * rectangle_depths_m[..., None] - center
    mask = (np.abs(offsets[..., :2]) <= np.divide(size_wh, 2)).all(-1)
    depth_m = np.where(mask, rectangle_depths_m, wall_depths_m)
    depth_m += np.random.default_rng(0).normal(0, DEPTH_NOISE_M, depth_m.shape)
    rgb = np.full((HEIGHT, WIDTH, 3), 200, np.uint8)
    rgb[mask] = 30
    rows, columns = np.nonzero(mask)
    box_xyxy = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], float)
    return Frame(camera, depth_m, "frame", rgb), box_xyxy


def backproject_box(frame, box_xyxy, label):
    return backproject_detection(frame, box_xyxy, CATEGORIES[label], {label: 0.9}, ROOM_AXES)


def clear_depth(frame, box_xyxy):
    left, top, right, bottom = box_xyxy.astype(int)
    frame.depth_m[top:bottom, left:right] = 0


# `PANEL_BOX_FILL` is tuned to the detector, so an exact 2D box overestimates an oblique panel.
@pytest.mark.parametrize(
    ("yaw_degrees", "roll_degrees", "tolerance_m"), [(0, 0, 0.005), (35, 0, 0.03), (-20, 90, 0.02)]
)
def test_panel_box_matches_rectangle(yaw_degrees, roll_degrees, tolerance_m):
    camera = create_camera(yaw_degrees, roll_degrees)
    frame, box_xyxy = render_rectangle(camera, center=(0.1, -0.05, 0), size_wh=(0.4, 0.6))
    observation = backproject_box(frame, box_xyxy, "cabinet door")
    assert observation.box.center == pytest.approx([0.1, -0.05, -THICKNESS_M / 2], abs=0.005)
    assert observation.box.size == pytest.approx([0.4, 0.6, THICKNESS_M], abs=tolerance_m)
    assert observation.box.axes == pytest.approx(ROOM_AXES, abs=0.01)
    assert observation.is_planar
    assert not observation.truncation_mask.any()


def test_range_and_incidence_follow_camera_pose():
    frame, box_xyxy = render_rectangle(create_camera(yaw_degrees=35), (0, 0, 0), (0.4, 0.6))
    observation = backproject_box(frame, box_xyxy, "cabinet door")
    assert observation.range_m == pytest.approx(1.5, abs=0.02)
    assert observation.incidence_cosine == pytest.approx(np.cos(np.radians(35)), abs=0.01)


def test_handle_box_is_offset_from_its_panel():
    frame, box_xyxy = render_rectangle(
        create_camera(yaw_degrees=20), (0.2, 0.1, 0.04), (0.15, 0.02)
    )
    observation = backproject_box(frame, box_xyxy, "handle")
    assert observation.box.center == pytest.approx([0.2, 0.1, 0.04], abs=0.004)
    assert observation.box.size[:2] == pytest.approx([0.15, 0.02], abs=0.006)
    assert observation.points["xyz"][:, 2] == pytest.approx(0.04, abs=5 * DEPTH_NOISE_M)


def test_handle_without_depth_is_located_on_surrounding_plane():
    frame, box_xyxy = render_rectangle(create_camera(), (0.2, 0.1, 0), (0.15, 0.02))
    clear_depth(frame, box_xyxy)
    observation = backproject_box(frame, box_xyxy, "handle")
    assert observation.box.center == pytest.approx([0.2, 0.1, 0], abs=0.004)


def test_panel_without_depth_is_rejected_unless_it_is_a_window():
    frame, box_xyxy = render_rectangle(create_camera(), (0, 0, 0), (0.6, 0.8))
    clear_depth(frame, box_xyxy)
    assert backproject_box(frame, box_xyxy, "cabinet door") is None
    window = backproject_box(frame, box_xyxy, "window")
    assert window.box.size[:2] == pytest.approx([0.6, 0.8], abs=0.01)


@pytest.mark.parametrize("roll_degrees", [0, 90, 180])
def test_image_border_truncates_right_side_at_any_roll(roll_degrees):
    camera = create_camera(roll_degrees=roll_degrees)
    frame, box_xyxy = render_rectangle(camera, center=(0.75, 0, 0), size_wh=(0.6, 0.6))
    observation = backproject_box(frame, box_xyxy, "cabinet door")
    assert observation.truncation_mask.tolist() == [[False, False, False], [True, False, False]]


def test_closer_surface_truncates_adjacent_side():
    frame, box_xyxy = render_rectangle(create_camera(), (0, 0, 0), (0.4, 0.6))
    frame.depth_m[int(box_xyxy[3]) :] = 1.0  # an occluder directly below the box
    observation = backproject_box(frame, box_xyxy, "cabinet door")
    assert observation.truncation_mask.tolist() == [[False, True, False], [False, False, False]]


def test_box_too_large_for_category_is_rejected():
    frame, box_xyxy = render_rectangle(create_camera(), (0, 0, 0), (0.4, 0.6))
    assert backproject_box(frame, box_xyxy, "knob") is None


@pytest.mark.parametrize(("standoff_m", "is_accepted"), [(0, False), (0.2, True)])
def test_lamp_must_protrude_from_wall(standoff_m, is_accepted):
    frame, box_xyxy = render_rectangle(create_camera(), (0, 0, standoff_m), (0.3, 0.3))
    assert (backproject_box(frame, box_xyxy, "lamp") is not None) == is_accepted
