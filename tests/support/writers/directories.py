"""Writers for the layouts that are directories of images, with poses in text files."""

from functools import partial

import numpy as np

from tests.support.writers.encoding import format_row, format_table, quantize_depth, write_file
from tests.support.writers.scene import (
    FRAME_COUNT,
    OPENCV_TO_OPENGL,
    ROOM_TO_Y_UP,
    ROOM_TO_Z_UP,
    Intrinsics,
    WrittenCapture,
    compute_camera_pose,
    create_phone_intrinsics,
    get_quaternion_xyzw,
    get_translation,
    render_depth,
    render_lidar_depth,
    render_rgb,
)

PRIMESENSE_INTRINSICS = Intrinsics(640, 480, 525.0, 525.0, 319.5, 239.5)
CUSTOM_INTRINSICS = Intrinsics(640, 480, 470.0, 480.0, 331.0, 228.0)  # differs from every default
FREIBURG1_INTRINSICS = Intrinsics(
    640, 480, 517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)
)
FREIBURG3_INTRINSICS = Intrinsics(640, 480, 535.4, 539.2, 320.1, 247.6)
ROOM_TO_FIRST_CAMERA = np.linalg.inv(
    compute_camera_pose(0)
)  # a world frame that is not gravity-aligned


def write_replica(directory):
    """The camera parameters are in the parent directory, and depth has 6553.5 units per metre."""
    root = directory / "Replica" / "room0"
    intrinsics = Intrinsics(1200, 680, 600.0, 600.0, 599.5, 339.5)
    for index in range(FRAME_COUNT):
        write_file(root / f"results/frame{index:06d}.jpg", render_rgb(intrinsics, index))
        write_file(
            root / f"results/depth{index:06d}.png",
            quantize_depth(render_depth(intrinsics, index), 6553.5),
        )
    write_file(
        root / "traj.txt",
        format_table(
            (ROOM_TO_Z_UP @ compute_camera_pose(index)).ravel() for index in range(FRAME_COUNT)
        ),
    )
    camera = dict(zip(("w", "h", "fx", "fy", "cx", "cy"), intrinsics[:6], strict=True))
    write_file(root.parent / "cam_params.json", {"camera": camera | {"scale": 6553.5}})
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT)


def write_tum(directory, name="freiburg3_x", intrinsics=FREIBURG3_INTRINSICS):
    """Colour, depth and poses are unsynchronized. The first colour image has no matching depth."""
    root = directory / f"rgbd_dataset_{name}"
    start_time_s = 1341841278.8427
    header = f"# file: '{root.name}.bag'\n"
    streams = {
        "rgb": (
            [-0.5] + [index + 0.008 * (-1) ** index for index in range(FRAME_COUNT)],
            partial(render_rgb, intrinsics),
        ),
        "depth": (
            range(FRAME_COUNT),
            lambda time_s: quantize_depth(render_depth(intrinsics, time_s), 5000),
        ),
    }
    for stream, (times_s, render_image) in streams.items():
        listing = f"# {stream} images\n{header}# timestamp filename\n"
        for time_s in times_s:
            timestamp = f"{start_time_s + time_s:.6f}"
            write_file(root / f"{stream}/{timestamp}.png", render_image(time_s))
            listing += format_row(timestamp, f"{stream}/{timestamp}.png")
        write_file(root / f"{stream}.txt", listing)
    ground_truth = f"# ground truth trajectory\n{header}# timestamp tx ty tz qx qy qz qw\n"
    for time_s in np.arange(-0.65, FRAME_COUNT - 0.7, 0.1):
        pose = ROOM_TO_Z_UP @ compute_camera_pose(time_s)
        ground_truth += format_row(
            *(
                f"{value:.4f}"
                for value in (
                    start_time_s + time_s,
                    *get_translation(pose),
                    *get_quaternion_xyzw(pose),
                )
            )
        )
    write_file(root / "groundtruth.txt", ground_truth)
    write_file(root / "accelerometer.txt", f"# timestamp ax ay az\n{start_time_s} 0.1 9.6 -2.1\n")
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT)


def write_open3d_log(directory, has_intrinsics_file=False):
    """Without an intrinsics file, the camera is a PrimeSense and the log is in a subdirectory."""
    root = directory / "livingroom"
    log = ""
    intrinsics, color_directory_name = (
        (CUSTOM_INTRINSICS, "color") if has_intrinsics_file else (PRIMESENSE_INTRINSICS, "image")
    )
    for index in range(FRAME_COUNT):
        write_file(
            root / f"{color_directory_name}/{5 * index:05d}.jpg", render_rgb(intrinsics, index)
        )
        write_file(
            root / f"depth/{5 * index:05d}.png", quantize_depth(render_depth(intrinsics, index))
        )
        if index == 2:
            log += "# a comment\n"
        log += format_row(index, index, index + 1) + format_table(
            ROOM_TO_FIRST_CAMERA @ compute_camera_pose(index)
        )
    write_file(
        root / ("trajectory.log" if has_intrinsics_file else "test_scene/trajectory.log"), log
    )
    if has_intrinsics_file:
        camera = {"width": 640, "height": 480, "intrinsic_matrix": intrinsics.matrix.T.ravel()}
        write_file(root / "camera_intrinsic.json", camera)
    return WrittenCapture(root, ROOM_TO_FIRST_CAMERA, FRAME_COUNT)


def _to_nerfstudio_fields(intrinsics):
    return dict(zip(("w", "h", "fl_x", "fl_y", "cx", "cy"), intrinsics[:6], strict=True))


def write_nerfstudio(directory):
    """Depth has half the resolution of colour, and the same distortion. One frame has no depth."""
    root = directory / "processed"
    frames = []
    intrinsics = CUSTOM_INTRINSICS._replace(distortion=(-0.15, 0.06, 0.003, -0.002, 0.0))
    for index in range(FRAME_COUNT):
        name = f"frame_{index + 1:05d}"
        frame = {
            "file_path": f"images/{name}.jpg",
            "transform_matrix": ROOM_TO_Z_UP @ compute_camera_pose(index) @ OPENCV_TO_OPENGL,
        }
        write_file(root / frame["file_path"], render_rgb(intrinsics, index))
        write_file(
            root / f"images_2/{name}.jpg", render_rgb(intrinsics.scale_to_size(320, 240), index)
        )
        if index != 2:
            frame["depth_file_path"] = f"./depths/{name}.png"
            write_file(
                root / frame["depth_file_path"],
                quantize_depth(render_depth(intrinsics.scale_to_size(320, 240), index)),
            )
        frames.append(frame)
    transforms = {
        "camera_model": "OPENCV",
        **_to_nerfstudio_fields(intrinsics),
        **dict(zip(("k1", "k2", "p1", "p2"), intrinsics.distortion[:4], strict=True)),
        "applied_transform": [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]],
        "frames": frames,
    }
    write_file(root / "transforms.json", transforms)
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT - 1)


def write_splatam(directory):
    """Poses are in ARKit's world frame. Per-frame intrinsics override the top-level ones."""
    root = directory / "iphone"
    depth_scale = 10 / 65535
    frames = []
    for index in range(FRAME_COUNT):
        intrinsics = create_phone_intrinsics(index, 640)
        write_file(root / f"rgb/{index}.png", render_rgb(intrinsics, index))
        write_file(
            root / f"depth/{index}.png",
            quantize_depth(render_lidar_depth(intrinsics, index), 1 / depth_scale),
        )
        frame = {"file_path": f"rgb/{index}.png", "depth_path": f"depth/{index}.png"}
        frames.append(
            frame
            | _to_nerfstudio_fields(intrinsics)
            | {"transform_matrix": ROOM_TO_Y_UP @ compute_camera_pose(index) @ OPENCV_TO_OPENGL}
        )
    top_level_fields = _to_nerfstudio_fields(create_phone_intrinsics(0, 640)) | {
        "integer_depth_scale": depth_scale
    }
    write_file(root / "transforms.json", top_level_fields | {"frames": frames})
    return WrittenCapture(root, ROOM_TO_Y_UP, FRAME_COUNT)


def write_seven_scenes(directory):
    """The depth value 65535 marks invalid pixels."""
    root = directory / "redkitchen"
    for index in range(FRAME_COUNT):
        depth_mm = quantize_depth(render_depth(CUSTOM_INTRINSICS, index))
        depth_mm[:, :48] = 65535
        write_file(
            root / f"seq-01/frame-{index:06d}.color.png", render_rgb(CUSTOM_INTRINSICS, index)
        )
        write_file(root / f"seq-01/frame-{index:06d}.depth.png", depth_mm)
        write_file(
            root / f"seq-01/frame-{index:06d}.pose.txt",
            format_table(ROOM_TO_FIRST_CAMERA @ compute_camera_pose(index)),
        )
    write_file(root / "camera-intrinsics.txt", format_table(CUSTOM_INTRINSICS.matrix))
    return WrittenCapture(root, ROOM_TO_FIRST_CAMERA, FRAME_COUNT)


def write_plain(directory, use_npy=False):
    """Depth has half the resolution of colour. It is float metres if `use_npy` is true."""
    root = directory / "room"
    for index in range(FRAME_COUNT):
        name = f"view{index + 7}"
        depth_m = render_depth(CUSTOM_INTRINSICS.scale_to_size(320, 240), index)
        write_file(root / f"color/{name}.jpg", render_rgb(CUSTOM_INTRINSICS, index))
        write_file(
            root / f"depth/{name}.{'npy' if use_npy else 'png'}",
            depth_m if use_npy else quantize_depth(depth_m),
        )
        write_file(
            root / f"pose/{name}.txt", format_table(ROOM_TO_Z_UP @ compute_camera_pose(index))
        )
    write_file(root / "intrinsics.txt", format_table(CUSTOM_INTRINSICS.matrix))
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT)


WRITERS = {
    "replica": write_replica,
    "tum": write_tum,
    "tum-fr1": partial(write_tum, name="freiburg1_x", intrinsics=FREIBURG1_INTRINSICS),
    "open3d-log": write_open3d_log,
    "open3d-log-json": partial(write_open3d_log, has_intrinsics_file=True),
    "nerfstudio": write_nerfstudio,
    "nerfstudio-splatam": write_splatam,
    "seven-scenes": write_seven_scenes,
    "plain": write_plain,
    "plain-npy": partial(write_plain, use_npy=True),
}
