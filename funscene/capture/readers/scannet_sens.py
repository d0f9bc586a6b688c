"""Reader for ScanNet's `.sens` version 4: a header, then each frame's pose, JPEG and zlib depth."""

import os
import struct
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from funscene.capture.capture import MAX_FRAMES, Capture, FrameSource, gather
from funscene.capture.files import convert_depth_to_meters, create_memory_file, read_rgb
from funscene.capture.lens import Lens
from funscene.capture.poses import Z_UP, validate_pose
from funscene.capture.tree import Folder
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

LAYOUT = "scannet-sens"
SENS_PATTERN = r".*\.sens"
SUPPORTED_VERSION = 4
ZLIB_COMPRESSION = 1
# Four 4x4 matrices, two compression types, two image sizes, depth units per metre, frame count.
FILE_HEADER = struct.Struct("<64f2i4IfQ")
FRAME_HEADER = struct.Struct("<16f4Q")  # a pose, two timestamps, two byte lengths


class _FrameRecord(NamedTuple):
    frame_index: int
    pose: list[float]
    offset: int  # of the colour data, which the depth data follows
    color_length: int
    depth_length: int


def recognises(directory: Folder) -> bool:
    """Match a `.sens` file."""
    return directory.has_file(SENS_PATTERN)


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Index the frames of the only `.sens` file in `directory`."""
    files = directory.files(SENS_PATTERN)
    if len(files) > 1:
        raise CaptureError(f"{directory.place} contains {len(files)} .sens files. Name one.")
    (file,) = files
    records = []
    with (
        file.wrap_parse_errors("a .sens file: it is truncated or damaged"),
        file.disk_path.open("rb") as stream,
    ):
        version, sensor_name_length = struct.unpack("<IQ", stream.read(12))
        stream.seek(sensor_name_length, os.SEEK_CUR)
        header = FILE_HEADER.unpack(stream.read(FILE_HEADER.size))
        depth_compression = header[65]
        color_width, color_height, depth_width, depth_height, units_per_m, frame_count = header[66:]
        if (
            (version, depth_compression) != (SUPPORTED_VERSION, ZLIB_COMPRESSION)
            or frame_count > MAX_FRAMES
            or not 1 <= units_per_m < 1e6
        ):
            raise ValueError(
                f"it is version {version}, with depth compression {depth_compression}, "
                f"{units_per_m:g} depth units per metre and {frame_count} frames"
            )
        lens = Lens.of(header[:16], (color_width, color_height))
        depth_lens = Lens.of(header[32:48], (depth_width, depth_height))
        file_size = file.disk_path.stat().st_size
        for index in range(frame_count):
            frame_header = FRAME_HEADER.unpack(stream.read(FRAME_HEADER.size))
            *pose, _, _, color_length, depth_length = frame_header
            records.append(_FrameRecord(index, pose, stream.tell(), color_length, depth_length))
            if stream.seek(color_length + depth_length, os.SEEK_CUR) > file_size:
                raise ValueError(f"it ends in frame {index} of {frame_count}")

    def read_record_rgb(record: _FrameRecord, description: str) -> np.ndarray:
        data = file.read_range(record.offset, record.color_length)
        return read_rgb(create_memory_file(data, description))

    def read_record_depth_m(record: _FrameRecord) -> np.ndarray:
        with file.wrap_parse_errors("depth"):
            compressed = file.read_range(record.offset + record.color_length, record.depth_length)
            data = zlib.decompressobj().decompress(compressed, 2 * depth_height * depth_width)
            raw_depth = np.frombuffer(data, "<u2").reshape(depth_height, depth_width)
            return convert_depth_to_meters(raw_depth, units_per_m)

    def create_frame(record: _FrameRecord) -> FrameSource:
        description = f"frame {record.frame_index} of {file.place}"
        return FrameSource(
            str(record.frame_index),
            lens,
            validate_pose(record.pose, f"the pose of {description}"),
            partial(read_record_rgb, record, description),
            partial(read_record_depth_m, record),
            depth_lens=depth_lens,
        )

    return Capture(*gather(records, create_frame), Z_UP)
