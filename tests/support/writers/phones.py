"""Writers for the exports of iPhone apps, all in ARKit's +Y-up world frame."""

import zipfile
from functools import cache, partial

import lzfse
import numpy as np
import OpenEXR

from tests.support.writers.encoding import (
    THUMBNAIL,
    encode_image,
    encode_video,
    format_row,
    format_table,
    move_to_zip,
    quantize_depth,
    write_file,
)
from tests.support.writers.scene import (
    FRAME_COUNT,
    GPS_LATITUDE,
    OPENCV_TO_OPENGL,
    PORTRAIT_ROLL_RAD,
    ROOM_TO_Y_UP,
    WrittenCapture,
    compute_camera_pose,
    corrupt_low_confidence_depth,
    create_phone_intrinsics,
    create_transform,
    get_quaternion_xyzw,
    get_translation,
    render_lidar_depth,
    render_rgb,
)

LOCATION = {"latitude": float(GPS_LATITUDE), "longitude": -0.12776}
UPTIME_S = 402896.974609


def _create_record3d_metadata(intrinsics, initial_pose):
    poses = [
        np.linalg.inv(initial_pose) @ ROOM_TO_Y_UP @ compute_camera_pose(index) @ OPENCV_TO_OPENGL
        for index in range(FRAME_COUNT)
    ]
    return {
        "w": intrinsics.width,
        "h": intrinsics.height,
        "K": intrinsics.matrix.T.ravel(),
        "fps": 1,
        "cameraType": 1,
        "poses": [get_quaternion_xyzw(pose) + get_translation(pose) for pose in poses],
        "initPose": get_quaternion_xyzw(initial_pose) + get_translation(initial_pose),
    }


def write_record3d_r3d(directory):
    """An older file: portrait, one K, no depth size, and poses relative to the first."""
    root = directory / "unpacked"
    intrinsics = create_phone_intrinsics(width=960, portrait=True)
    for index in range(FRAME_COUNT):
        depth_m, confidence = corrupt_low_confidence_depth(render_lidar_depth(intrinsics, index))
        write_file(root / f"rgbd/{index}.jpg", render_rgb(intrinsics, index))
        write_file(root / f"rgbd/{index}.depth", lzfse.compress(depth_m.astype("<f4").tobytes()))
        write_file(root / f"rgbd/{index}.conf", lzfse.compress(confidence.tobytes()))
    write_file(
        root / "metadata",
        _create_record3d_metadata(
            intrinsics, ROOM_TO_Y_UP @ compute_camera_pose(0) @ OPENCV_TO_OPENGL
        ),
    )
    write_file(root / "icon", encode_image(".jpg", THUMBNAIL))
    write_file(root / "sound.m4a", b"\0\0\0\x10ftypM4A \0\0\0\0")
    archive = move_to_zip(root, directory / "2024-05-01--10-15-30.r3d", zipfile.ZIP_STORED)
    return WrittenCapture(archive, ROOM_TO_Y_UP, FRAME_COUNT)


def write_record3d_exr(directory):
    """A newer export: intrinsics for each frame, and an identity initPose."""
    root = directory / "EXR_RGBD"
    frame_intrinsics = [create_phone_intrinsics(index, 960) for index in range(FRAME_COUNT)]
    (root / "depth").mkdir(parents=True)
    for index, intrinsics in enumerate(frame_intrinsics):
        depth_m = render_lidar_depth(intrinsics, index)
        depth_m[:4, :4] = np.nan
        write_file(root / f"rgb/{index}.jpg", render_rgb(intrinsics, index))
        header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
        OpenEXR.File(header, {"R": depth_m}).write(str(root / f"depth/{index}.exr"))
    newer_fields = {
        "dw": 256,
        "dh": 192,
        "frameTimestamps": np.arange(FRAME_COUNT, dtype=float),
        "perFrameIntrinsicCoeffs": [intrinsics[2:6] for intrinsics in frame_intrinsics],
    }
    write_file(
        root / "metadata.json",
        _create_record3d_metadata(frame_intrinsics[0], np.eye(4)) | newer_fields,
    )
    return WrittenCapture(root, ROOM_TO_Y_UP, FRAME_COUNT)


@cache
def _encode_stray_video(frame_intrinsics, roll_rad):
    return encode_video(
        [
            render_rgb(intrinsics, index, roll_rad)
            for index, intrinsics in enumerate(frame_intrinsics)
        ],
        "mp4",
        "libx265",
    )


def write_stray(directory, is_recent=False):
    """`is_recent` adds per-row intrinsics, a 90 degree roll, and a last row without video."""
    root = directory / "c26b6838a9"
    roll_rad = PORTRAIT_ROLL_RAD if is_recent else 0.0
    row_count = FRAME_COUNT + 1 if is_recent else FRAME_COUNT
    frame_intrinsics = tuple(
        create_phone_intrinsics(index if is_recent else None, 960) for index in range(row_count)
    )
    odometry = "timestamp, frame, x, y, z, qx, qy, qz, qw"
    odometry += (
        ", fx, fy, cx, cy, distortion_center_x, distortion_center_y\n" if is_recent else "\n"
    )
    for index, intrinsics in enumerate(frame_intrinsics):
        depth_m, confidence = corrupt_low_confidence_depth(
            render_lidar_depth(intrinsics, index, roll_rad)
        )
        write_file(root / f"depth/{index:06d}.png", quantize_depth(depth_m))
        write_file(root / f"confidence/{index:06d}.png", confidence)
        pose = ROOM_TO_Y_UP @ compute_camera_pose(index, roll_rad)
        extra_columns = (*intrinsics[2:6], "", "") if is_recent else ()
        odometry += format_row(
            UPTIME_S + index,
            f"{index:06d}",
            *get_translation(pose),
            *get_quaternion_xyzw(pose),
            *extra_columns,
            separator=", ",
        )
    write_file(root / "odometry.csv", odometry)
    write_file(root / "camera_matrix.csv", format_table(frame_intrinsics[-1].matrix, ", ").strip())
    imu = "timestamp, a_x, a_y, a_z, alpha_x, alpha_y, alpha_z\n"
    write_file(root / "imu.csv", imu + format_row(UPTIME_S, 0, -1, 0, 0, 0, 0, separator=", "))
    write_file(root / "rgb.mp4", _encode_stray_video(frame_intrinsics[:FRAME_COUNT], roll_rad))
    return WrittenCapture(root, ROOM_TO_Y_UP, FRAME_COUNT)


def write_stray_zip(directory):
    """The archive has the metadata files that macOS's Finder adds."""
    root = directory / "unpacked"
    write_stray(root)
    for path in [path.relative_to(root) for path in root.rglob("*.*")]:
        write_file(
            root / "__MACOSX" / path.with_name(f"._{path.name}"), b"\0\5\x16\7\0\2\0\0Mac OS X"
        )
    write_file(root / "c26b6838a9/.DS_Store", b"\0\0\0\1Bud1")
    return WrittenCapture(
        move_to_zip(root, directory / "c26b6838a9.zip"), ROOM_TO_Y_UP, FRAME_COUNT
    )


def write_scanner_app(directory, roll_rad=0.0):
    """Only every third frame has colour."""
    root = directory / "2024_05_01_10_15_30"
    for index in range(3 * FRAME_COUNT - 2):
        time_s = index / 3
        intrinsics = create_phone_intrinsics(time_s)
        depth_m, confidence = corrupt_low_confidence_depth(
            render_lidar_depth(intrinsics, time_s, roll_rad)
        )
        write_file(root / f"depth_{index:05d}.png", quantize_depth(depth_m))
        write_file(root / f"conf_{index:05d}.png", confidence)
        frame = {
            "cameraPoseARFrame": (
                ROOM_TO_Y_UP @ compute_camera_pose(time_s, roll_rad) @ OPENCV_TO_OPENGL
            ).ravel(),
            "intrinsics": intrinsics.matrix.ravel(),
            "time": UPTIME_S + time_s,
            "frame_index": index,
            "motionQuality": 1,
            "averageVelocity": 0.17,
            "averageAngularVelocity": 0.1,
            "exposureDuration": 1 / 61,
        }
        write_file(root / f"frame_{index:05d}.json", frame)
        if index % 3 == 0:
            write_file(root / f"frame_{index:05d}.jpg", render_rgb(intrinsics, time_s, roll_rad))
    write_file(root / "thumb_00001.jpg", THUMBNAIL)
    write_file(root / "textured_output.jpg", THUMBNAIL)
    write_file(root / "export.obj", "v 0 0 0\n")
    write_file(
        root / "info.json", {"title": "Untitled Scan", "numImages": index + 1, "gps": LOCATION}
    )
    return WrittenCapture(root, ROOM_TO_Y_UP, FRAME_COUNT)


def _create_polycam_camera(intrinsics, pose):
    matrix = (pose @ OPENCV_TO_OPENGL)[:3]
    pose_fields = {
        f"t_{row_index}{column}": value for (row_index, column), value in np.ndenumerate(matrix)
    }
    return (
        dict(zip(intrinsics._fields[:6], intrinsics[:6], strict=True))
        | {"blur_score": 180.5}
        | pose_fields
    )


def write_polycam(directory, is_recent=False):
    """Unless `is_recent`, there are corrected cameras, and the others drift by centimetres."""
    root = directory / "May1at10-15AM-poly"
    keyframe_directory = root / "keyframes"
    for index in range(FRAME_COUNT):
        stem = 99_996_974_609 + 10**6 * index
        intrinsics = create_phone_intrinsics(index, 1024)
        pose = ROOM_TO_Y_UP @ compute_camera_pose(index)
        depth_m, confidence = corrupt_low_confidence_depth(
            render_lidar_depth(intrinsics, index), (0, 54 if is_recent else 127, 255)
        )
        image = render_rgb(intrinsics, index)
        write_file(keyframe_directory / f"images/{stem}.jpg", image)
        write_file(keyframe_directory / f"confidence/{stem}.png", confidence)
        if is_recent:
            depth_m[:6] = 0
            write_file(keyframe_directory / f"depth/{stem}.Clean.png", quantize_depth(depth_m))
            write_file(
                keyframe_directory / f"location/{stem}.json",
                LOCATION | {"address": "1 Example Street"},
            )
        else:
            image[[0, -1]] = image[:, [0, -1]] = 0
            write_file(keyframe_directory / f"depth/{stem}.png", quantize_depth(depth_m))
            write_file(keyframe_directory / f"corrected_images/{stem}.jpg", image)
            write_file(
                keyframe_directory / f"corrected_cameras/{stem}.json",
                _create_polycam_camera(intrinsics, pose),
            )
            pose = create_transform(np.full(3, 0.01 * index), "y", 0.3 * index) @ pose
        write_file(
            keyframe_directory / f"cameras/{stem}.json", _create_polycam_camera(intrinsics, pose)
        )
    write_file(
        root / "mesh_info.json",
        {"alignmentTransform": create_transform((1, 0, 2), "y", 40).T.ravel()},
    )
    write_file(root / "raw.glb", b"glTF\2\0\0\0\x0c\0\0\0")
    write_file(root / "thumbnail.jpg", THUMBNAIL)
    write_file(root / "polycam.mp4", encode_video([THUMBNAIL], "mp4", "libx264"))
    return WrittenCapture(root, ROOM_TO_Y_UP, FRAME_COUNT)


def write_polycam_zip(directory):
    """The archive has no top-level directory."""
    root = write_polycam(directory).path
    return WrittenCapture(move_to_zip(root, root.with_suffix(".zip")), ROOM_TO_Y_UP, FRAME_COUNT)


WRITERS = {
    "record3d-r3d": write_record3d_r3d,
    "record3d-exr": write_record3d_exr,
    "stray": write_stray,
    "stray-new": partial(write_stray, is_recent=True),
    "stray-zip": write_stray_zip,
    "3dscanner": write_scanner_app,
    "3dscanner-sideways": partial(write_scanner_app, roll_rad=PORTRAIT_ROLL_RAD),
    "polycam": write_polycam,
    "polycam-recent": partial(write_polycam, is_recent=True),
    "polycam-zip": write_polycam_zip,
}
