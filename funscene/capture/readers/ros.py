"""Reader for ROS 1 bags, ROS 2 bags and MCAP files: colour, depth, CameraInfo, and TF or poses."""

from functools import partial

import numpy as np

from funscene.capture.capture import Capture, FrameSource, gather
from funscene.capture.lens import Lens
from funscene.capture.poses import Z_UP, find_nearest_timestamp
from funscene.capture.ros.bag import Bag
from funscene.capture.ros.images import decode_depth_m, decode_rgb, read_camera_info
from funscene.capture.ros.topics import select_topics
from funscene.capture.ros.transforms import TransformTree
from funscene.capture.tree import Folder
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "ros"
BAG_PATTERN = r".*\.(bag|mcap|db3)(\.zstd)?"


def recognises(directory: Folder) -> bool:
    """Match a bag file."""
    return directory.has_file(BAG_PATTERN)


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read the bag in `directory`, pairing each colour image with the nearest depth in time."""
    bag = Bag(directory, directory.files(BAG_PATTERN))
    topics = select_topics(bag, options)
    color_stream, depth_stream = bag.index_streams(topics.color, topics.depth)
    transforms = TransformTree(bag, color_stream.frame_id, options)
    if options.intrinsics:
        lens = Lens.of(options.intrinsics)
    else:
        lens = read_camera_info(bag, topics.color, topics.color_info)
    depth_lens = (
        read_camera_info(bag, topics.depth, topics.depth_info) if topics.depth_info else None
    )
    needs_registration = depth_stream.frame_id not in ("", color_stream.frame_id)
    if needs_registration and depth_lens is None:
        raise CaptureError(
            f"{topics.depth} is not aligned to the colour, and has no "
            "camera_info. Record one, or the aligned depth."
        )

    def lookup_extrinsics(time_s: float) -> np.ndarray | None:
        if not needs_registration:
            return None
        transform = transforms.lookup_transform(
            depth_stream.frame_id, color_stream.frame_id, time_s
        )
        return None if np.allclose(transform, np.eye(4), atol=1e-5) else transform

    def create_frame(color_index: int) -> FrameSource:
        time_s = float(color_stream.times_s[color_index])
        depth_index = find_nearest_timestamp(
            depth_stream.times_s, time_s, f"message on {topics.depth}"
        )
        return FrameSource(
            f"{time_s:.6f}",
            lens,
            transforms.lookup_world_pose(color_stream.frame_id, time_s),
            partial(color_stream.read_image, color_index, decode_rgb),
            partial(depth_stream.read_image, depth_index, decode_depth_m),
            depth_lens=depth_lens,
            depth_to_colour=lookup_extrinsics(time_s),
        )

    color_indices = list(range(len(color_stream.times_s)))
    if len(depth_stream.times_s) < len(color_indices) / 2:  # depth was recorded at a lower rate
        matched_indices, _ = gather(
            depth_stream.times_s.tolist(),
            lambda time_s: find_nearest_timestamp(color_stream.times_s, time_s, "colour"),
        )
        color_indices = sorted(set(matched_indices))
    return Capture(*gather(color_indices, create_frame), Z_UP)
