"""Writers for ARKitScenes, SceneFun3D, SceneFun3D-Graph and FunGraph3D: world-to-camera poses."""

import numpy as np
from scipy.spatial.transform import Rotation

from tests.support.writers.encoding import THUMBNAIL, format_row, quantize_depth, write_file
from tests.support.writers.scene import (
    FRAME_COUNT,
    PORTRAIT_ROLL_RAD,
    ROOM_TO_Z_UP,
    WrittenCapture,
    compute_camera_pose,
    corrupt_low_confidence_depth,
    create_phone_intrinsics,
    create_transform,
    get_quaternion_xyzw,
    get_translation,
    render_depth,
    render_lidar_depth,
    render_rgb,
)

VISIT_ID = "420683"
VIDEO_ID = "42445132"
START_TIME_S = 96.764  # timestamps cross 100, so names do not sort lexicographically
POSE_TIMES_S = np.arange(-0.25, FRAME_COUNT - 0.7, 0.1)  # 10 Hz, offset 50 ms from the frames
LASER_TO_ARKIT = create_transform((-3, 1.5, -1.2), "z", 110)


def _format_name(time_s):
    return f"{VIDEO_ID}_{START_TIME_S + time_s:.3f}"


def _format_trajectory(times_s, room_to_world=ROOM_TO_Z_UP, roll_rad=0.0):
    text = ""
    for time_s in times_s:
        world_to_camera = np.linalg.inv(room_to_world @ compute_camera_pose(time_s, roll_rad))
        axis_angle = Rotation.from_matrix(world_to_camera[:3, :3]).as_rotvec()
        text += format_row(
            f"{START_TIME_S + time_s:.8f}", *axis_angle, *get_translation(world_to_camera)
        )
    return text


def _write_color_frame(directory, suffix, intrinsics, time_s, roll_rad=0.0, pincam_offset_s=0.0):
    write_file(
        directory / f"{_format_name(time_s)}{suffix}", render_rgb(intrinsics, time_s, roll_rad)
    )
    write_file(
        directory.parent
        / f"{directory.name}_intrinsics/{_format_name(time_s + pincam_offset_s)}.pincam",
        format_row(*intrinsics[:6]),
    )


def write_arkitscenes(directory):
    """Images are rotated 90°, some .pincam names are 1 ms off, and one frame has no depth."""
    root = directory / VIDEO_ID / f"{VIDEO_ID}_frames"
    for index in range(FRAME_COUNT):
        intrinsics = create_phone_intrinsics(index, 256)
        _write_color_frame(
            root / "lowres_wide",
            ".png",
            intrinsics,
            index,
            PORTRAIT_ROLL_RAD,
            pincam_offset_s=(index % 3 - 1) / 1000,
        )
        if index != 5:
            write_file(
                root / f"lowres_depth/{_format_name(index)}.png",
                quantize_depth(render_depth(intrinsics, index, PORTRAIT_ROLL_RAD)),
            )
    times_s = np.arange(10 * FRAME_COUNT - 9) / 10 + 0.0002
    write_file(root / "lowres_wide.traj", _format_trajectory(times_s, roll_rad=PORTRAIT_ROLL_RAD))
    write_file(root.parent / f"{VIDEO_ID}_3dod_annotation.json", {"data": []})
    return WrittenCapture(root.parent, ROOM_TO_Z_UP, FRAME_COUNT - 1)


def write_arkitscenes_raw(directory):
    """Depth has twice the frame rate of colour. The ultrawide stream must be ignored."""
    root = directory / "Training" / VIDEO_ID
    for time_s in np.arange(2 * FRAME_COUNT - 1) / 2:
        intrinsics = create_phone_intrinsics(time_s, 640)
        depth_m, confidence = corrupt_low_confidence_depth(render_lidar_depth(intrinsics, time_s))
        write_file(root / f"lowres_depth/{_format_name(time_s)}.png", quantize_depth(depth_m))
        write_file(root / f"confidence/{_format_name(time_s)}.png", confidence)
        if time_s % 1 == 0:
            _write_color_frame(root / "vga_wide", ".png", intrinsics, time_s)
            write_file(root / f"ultrawide/{_format_name(time_s)}.png", THUMBNAIL)
            write_file(
                root / f"ultrawide_intrinsics/{_format_name(time_s)}.pincam", "128 96 50 50 64 48\n"
            )
    write_file(root / "lowres_wide.traj", _format_trajectory(POSE_TIMES_S))
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT)


def write_scenefun3d(directory):
    """Upright portrait frames in the laser scan's world frame, and fewer lowres ones in ARKit's."""
    root = directory / VISIT_ID / VIDEO_ID
    for index in range(FRAME_COUNT):
        intrinsics = create_phone_intrinsics(index, 960, portrait=True)
        _write_color_frame(root / "hires_wide", ".jpg", intrinsics, index)
        write_file(
            root / f"hires_depth/{_format_name(index)}.png",
            quantize_depth(render_depth(intrinsics, index)),
        )
    for index in range(3):
        _write_color_frame(
            root / "lowres_wide",
            ".png",
            create_phone_intrinsics(index, 256),
            index,
            PORTRAIT_ROLL_RAD,
        )
        write_file(
            root / f"lowres_depth/{_format_name(index)}.png",
            quantize_depth(
                render_depth(create_phone_intrinsics(index, 256), index, PORTRAIT_ROLL_RAD)
            ),
        )
    write_file(root / "hires_poses.traj", _format_trajectory(range(FRAME_COUNT)))
    write_file(
        root / "lowres_poses.traj",
        _format_trajectory(POSE_TIMES_S, LASER_TO_ARKIT @ ROOM_TO_Z_UP, PORTRAIT_ROLL_RAD),
    )
    write_file(root / f"{VIDEO_ID}_transform.npy", LASER_TO_ARKIT)
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT)


def write_scenefun3d_graph(directory):
    """Poses are in the video's world frame, not in the laser scan's."""
    root = directory / "dev" / VISIT_ID / VIDEO_ID
    for index in range(FRAME_COUNT):
        intrinsics = create_phone_intrinsics(index, 960)
        _write_color_frame(root / "wide", ".png", intrinsics, index)
        write_file(
            root / f"highres_depth/{_format_name(index)}.png",
            quantize_depth(render_depth(intrinsics, index)),
        )
    write_file(root / "lowres_wide.traj", _format_trajectory(POSE_TIMES_S))
    write_file(root / f"{VIDEO_ID}_refined_transform.npy", LASER_TO_ARKIT)
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT)


def write_colmap_model(directory, views):
    """Write `views`, {name: (intrinsics, pose)}, as a text model. Pixel centres are at +0.5."""
    cameras = "# Camera list with one line of data per camera:\n"
    images = "# Image list with two lines of data per image:\n"
    for index, (name, (intrinsics, pose)) in enumerate(views.items()):
        world_to_camera = np.linalg.inv(pose)
        *vector, w = get_quaternion_xyzw(world_to_camera)
        cameras += format_row(
            2 * index + 5, "PINHOLE", *intrinsics[:4], intrinsics.cx + 0.5, intrinsics.cy + 0.5
        )
        images += format_row(
            3 * index + 1, w, *vector, *get_translation(world_to_camera), 2 * index + 5, name
        )
        images += "\n" if index % 2 else "10.5 20.5 -1 30.5 40.5 -1 50.5 60.5 -1 70.5 80.5 -1\n"
    write_file(directory / "cameras.txt", cameras)
    write_file(directory / "images.txt", images)
    write_file(directory / "points3D.txt", "# 3D point list with one line of data per point:\n")


def write_fungraph3d(directory):
    """The model lists its images out of order, and omits two."""
    root = directory / "0kitchen" / "video0"
    for index in range(FRAME_COUNT):
        write_file(
            root / f"rgb/frame_{index:05d}.jpg",
            render_rgb(create_phone_intrinsics(index, 960), index),
        )
        write_file(
            root / f"depth/frame_{index:05d}.png",
            quantize_depth(render_depth(create_phone_intrinsics(index, 960), index)),
        )
    posed_indices = (4, 0, 7, 1, 3, 6)
    write_colmap_model(
        root,
        {
            f"frame_{index:05d}.jpg": (
                create_phone_intrinsics(index, 960),
                ROOM_TO_Z_UP @ compute_camera_pose(index),
            )
            for index in posed_indices
        },
    )
    return WrittenCapture(root, ROOM_TO_Z_UP, len(posed_indices))


WRITERS = {
    "scenefun3d": write_scenefun3d,
    "scenefun3d-graph": write_scenefun3d_graph,
    "fungraph3d": write_fungraph3d,
    "arkitscenes": write_arkitscenes,
    "arkitscenes-raw": write_arkitscenes_raw,
}
