"""Writers for ScanNet and ScanNet++, as distributed and as extracted by their toolkits."""

import struct
import zlib
from functools import cache, partial

import lz4.block
import numpy as np

from tests.support.writers.arkit import write_colmap_model
from tests.support.writers.encoding import (
    compress_deflate,
    encode_image,
    encode_video,
    format_row,
    format_table,
    quantize_depth,
    write_file,
)
from tests.support.writers.scene import (
    FRAME_COUNT,
    GPS_LATITUDE,
    OPENCV_TO_OPENGL,
    ROOM_TO_Y_UP,
    ROOM_TO_Z_UP,
    Intrinsics,
    WrittenCapture,
    compute_camera_pose,
    create_phone_intrinsics,
    create_transform,
    render_depth,
    render_lidar_depth,
    render_rgb,
)

COLOR_INTRINSICS = Intrinsics(1296, 968, 1169.62, 1167.11, 646.3, 489.93)
DEPTH_INTRINSICS = COLOR_INTRINSICS.scale_to_size(640, 480)
LOST_FRAME_INDEX = 3  # the frame whose pose is not finite


def _get_pose(index):
    return (
        np.full((4, 4), -np.inf)
        if index == LOST_FRAME_INDEX
        else ROOM_TO_Z_UP @ compute_camera_pose(index)
    )


def _create_calibration():
    matrices = {}
    for name, intrinsics in (("color", COLOR_INTRINSICS), ("depth", DEPTH_INTRINSICS)):
        matrices[f"intrinsic_{name}"], matrices[f"extrinsic_{name}"] = np.eye(4), np.eye(4)
        matrices[f"intrinsic_{name}"][:3, :3] = intrinsics.matrix
    return matrices


def write_scannet_export(directory):
    """Colour and depth have different intrinsics, and one pose is not finite."""
    root = directory / "scene0707_00"
    for index in range(FRAME_COUNT):
        write_file(root / f"color/{20 * index}.jpg", render_rgb(COLOR_INTRINSICS, index))
        write_file(
            root / f"depth/{20 * index}.png", quantize_depth(render_depth(DEPTH_INTRINSICS, index))
        )
        write_file(root / f"pose/{20 * index}.txt", format_table(_get_pose(index)))
    for name, matrix in _create_calibration().items():
        write_file(root / f"intrinsic/{name}.txt", format_table(matrix))
    ignored_metadata = (
        format_row("axisAlignment =", *create_transform((1, 2, 0), "z", 30).ravel())
        + format_row("colorToDepthExtrinsics =", *create_transform((-0.04, 0, -0.02)).ravel())
        + "fx_depth = 570.9\nfy_depth = 570.9\nmx_depth = 319.5\nmy_depth = 239.5\n"
    )
    write_file(root / "scene0707_00.txt", ignored_metadata)
    return WrittenCapture(root, ROOM_TO_Z_UP, FRAME_COUNT - 1)


def write_scannet_sens(directory):
    """The frames of `write_scannet_export`, in one `.sens` file."""
    path = directory / "scene0707_00.sens"
    sensor_name = b"StructureSensor"
    parts = [struct.pack("<IQ", 4, len(sensor_name)), sensor_name]
    parts += [matrix.astype("<f4").tobytes() for matrix in _create_calibration().values()]
    parts.append(
        struct.pack(
            "<2i4IfQ", 2, 1, *COLOR_INTRINSICS[:2], *DEPTH_INTRINSICS[:2], 1000, FRAME_COUNT
        )
    )  # JPEG, zlib
    for index in range(FRAME_COUNT):
        jpeg = encode_image(".jpg", render_rgb(COLOR_INTRINSICS, index))
        compressed = zlib.compress(
            quantize_depth(render_depth(DEPTH_INTRINSICS, index)).tobytes(), 1
        )
        sizes = struct.pack("<4Q", 0, 0, len(jpeg), len(compressed))  # after two unset timestamps
        parts += [_get_pose(index).astype("<f4").tobytes(), sizes, jpeg, compressed]
    write_file(path, b"".join(parts) + struct.pack("<Q", 0))  # no IMU samples follow
    return WrittenCapture(path, ROOM_TO_Z_UP, FRAME_COUNT - 1)


def _write_iphone_metadata(directory):
    """Write all files except the images, and return their directory.

    A reader must ignore `pose`, which is in another world frame, and the COLMAP and nerfstudio
    models, which cover only two frames.
    """
    root = directory / "0a5c013435" / "iphone"
    frames = {
        f"frame_{index:06d}": {
            "timestamp": 5120.25 + index,
            "intrinsic": create_phone_intrinsics(index).matrix,
            "pose": ROOM_TO_Y_UP @ compute_camera_pose(index),
            "aligned_pose": ROOM_TO_Z_UP @ compute_camera_pose(index),
            "imu": {},
        }
        for index in range(FRAME_COUNT)
    }
    write_file(root / "pose_intrinsic_imu.json", frames)
    write_file(
        root / "exif.json", {"5120.25": {"PixelXDimension": 1920, "GPSLatitude": GPS_LATITUDE}}
    )
    views = {
        f"frame_{index:06d}.jpg": (
            create_phone_intrinsics(index),
            ROOM_TO_Z_UP @ compute_camera_pose(index),
        )
        for index in (0, 4)
    }
    write_colmap_model(root / "colmap", views)
    to_nerfstudio_world = create_transform(axes="xz", degrees=(180, 90))
    nerfstudio_frames = [
        {"file_path": name, "transform_matrix": to_nerfstudio_world @ pose @ OPENCV_TO_OPENGL}
        for name, (_, pose) in views.items()
    ]
    intrinsics_fields = dict(
        zip(("w", "h", "fl_x", "fl_y", "cx", "cy"), create_phone_intrinsics()[:6], strict=True)
    )
    write_file(
        root / "nerfstudio/transforms.json", intrinsics_fields | {"frames": nerfstudio_frames}
    )
    return root


@cache
def _encode_videos():
    images = [render_rgb(create_phone_intrinsics(index), index) for index in range(FRAME_COUNT)]
    masks = [np.full((192, 256, 3), 255, np.uint8)] * FRAME_COUNT
    return encode_video(images, "matroska", "libx264"), encode_video(masks, "matroska", "libx264")


def write_scannetpp(directory, compress_block=None):
    """`compress_block` compresses one depth map. If it is None, all form one DEFLATE stream."""
    root = _write_iphone_metadata(directory)
    depth_maps = [
        render_lidar_depth(create_phone_intrinsics(index), index) for index in range(FRAME_COUNT)
    ]
    if compress_block:
        data = b"".join(
            struct.pack("<I", len(compressed)) + compressed
            for compressed in map(compress_block, depth_maps)
        )
    else:
        data = compress_deflate(np.stack(depth_maps).tobytes())
    write_file(root / "depth.bin", data)
    write_file(root / "rgb.mkv", _encode_videos()[0])
    write_file(root / "rgb_mask.mkv", _encode_videos()[1])
    return WrittenCapture(root.parent, ROOM_TO_Z_UP, FRAME_COUNT)


def write_scannetpp_extracted(directory):
    """Only some of the depth images have a colour image."""
    root = _write_iphone_metadata(directory)
    color_indices = (0, 1, 3, 4, 6, 7)
    for index in range(FRAME_COUNT):
        write_file(
            root / f"depth/frame_{index:06d}.png",
            quantize_depth(render_lidar_depth(create_phone_intrinsics(index), index)),
        )
    for index in color_indices:
        write_file(
            root / f"rgb/frame_{index:06d}.jpg", render_rgb(create_phone_intrinsics(index), index)
        )
    return WrittenCapture(root.parent, ROOM_TO_Z_UP, len(color_indices))


def _compress_lz4(depth_m):
    return lz4.block.compress(quantize_depth(depth_m).tobytes(), store_size=False)


WRITERS = {
    "scannet": write_scannet_export,
    "scannet-sens": write_scannet_sens,
    "scannetpp": write_scannetpp,
    "scannetpp-lz4": partial(write_scannetpp, compress_block=_compress_lz4),
    "scannetpp-deflate": partial(
        write_scannetpp, compress_block=lambda depth_m: compress_deflate(depth_m.tobytes())
    ),
    "scannetpp-unpacked": write_scannetpp_extracted,
}
