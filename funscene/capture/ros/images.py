"""Decoding of the `sensor_msgs` types Image, CompressedImage and CameraInfo."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np

from funscene.capture.files import (
    convert_depth_to_meters,
    create_memory_file,
    read_image,
    read_rgb,
    validate_image_size,
    validate_raw_depth,
)
from funscene.capture.lens import Lens
from funscene.capture.ros.bag import Bag
from funscene.scene.errors import CaptureError

# By encoding: the indices of the R, G and B channels, and the bytes per pixel.
CHANNEL_LAYOUTS = {
    "rgb8": ([0, 1, 2], 3),
    "bgr8": ([2, 1, 0], 3),
    "8uc3": ([2, 1, 0], 3),
    "rgba8": ([0, 1, 2], 4),
    "bgra8": ([2, 1, 0], 4),
    "mono8": ([0, 0, 0], 1),
}
# By encoding: OpenCV's conversion code, and the bytes per pixel.
# OpenCV names a Bayer pattern by its second row.
OPENCV_CONVERSIONS = {
    "yuv422": ("YUV2RGB_UYVY", 2),
    "uyvy": ("YUV2RGB_UYVY", 2),
    "yuv422_yuy2": ("YUV2RGB_YUY2", 2),
    "yuyv": ("YUV2RGB_YUY2", 2),
    "bayer_rggb8": ("BayerBG2RGB", 1),
    "bayer_bggr8": ("BayerRG2RGB", 1),
    "bayer_gbrg8": ("BayerGR2RGB", 1),
    "bayer_grbg8": ("BayerGB2RGB", 1),
}
DEPTH_DTYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
# The format, and the scale and offset of the inverse depth quantization.
COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")


def decode_rgb(message: Any, description: str) -> np.ndarray:
    """Decode an image `message` to (H, W, 3) uint8. `description` names it in a `FrameError`."""
    file = create_memory_file(message.data, description)
    if not hasattr(message, "encoding"):  # a CompressedImage
        return read_rgb(file)
    with file.wrap_parse_errors("an image"):
        if (encoding := message.encoding.lower()) in OPENCV_CONVERSIONS:
            import cv2

            code, bytes_per_pixel = OPENCV_CONVERSIONS[encoding]
            pixels = _unpack_pixels(message, bytes_per_pixel)
            return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{code}"))
        if encoding not in CHANNEL_LAYOUTS:
            supported_encodings = ", ".join([*CHANNEL_LAYOUTS, *OPENCV_CONVERSIONS])
            raise ValueError(f"the encoding {encoding} is not one of {supported_encodings}")
        rgb_indices, bytes_per_pixel = CHANNEL_LAYOUTS[encoding]
        return _unpack_pixels(message, bytes_per_pixel)[..., rgb_indices]


def decode_depth_m(message: Any, description: str) -> np.ndarray:
    """Decode a depth `message` to (H, W) metres. `description` names it in a `FrameError`."""
    with create_memory_file(message.data, description).wrap_parse_errors("depth"):
        if hasattr(message, "encoding"):  # an uncompressed Image
            if (encoding := message.encoding.lower()) not in DEPTH_DTYPES:
                raise ValueError(f"the encoding {message.encoding} is neither 16UC1 nor 32FC1")
            byte_order = ">" if message.is_bigendian else "<"
            dtype = np.dtype(byte_order + DEPTH_DTYPES[encoding])
            pixels = _unpack_pixels(message, dtype.itemsize)
            return convert_depth_to_meters(pixels.view(dtype)[..., 0])
        if "rvl" in message.format.lower():
            raise ValueError("it is RVL; record compressedDepth as png, or the raw topic")
        data = bytes(message.data)
        has_header = not data.startswith(b"\x89PNG")
        png_data = data[COMPRESSED_DEPTH_HEADER.size :] if has_header else data
        raw_depth = read_image(create_memory_file(png_data, description))
        validate_raw_depth(raw_depth)
        if not (has_header and "32fc1" in message.format.lower()):
            return convert_depth_to_meters(raw_depth)
        _, scale, offset = COMPRESSED_DEPTH_HEADER.unpack_from(data)
        with np.errstate(all="ignore"):
            depth_m = np.where(raw_depth > 0, scale / (raw_depth.astype(np.float32) - offset), 0)
            return convert_depth_to_meters(depth_m)


def read_camera_info(bag: Bag, image_topic: str, info_topic: str | None) -> Lens:
    """Return the intrinsics of `image_topic`, from the first CameraInfo on `info_topic`.

    A rectified topic uses the projection matrix P. Any other uses K and the distortion D.
    """
    advice = "Pass --intrinsics FX,FY,CX,CY."
    if info_topic is None:
        raise CaptureError(f"{bag.source_path} has no camera_info for {image_topic}. {advice}")
    info = bag.read_first_message(info_topic)
    # The field names are lower-case in ROS 2, and upper-case in ROS 1.
    camera_matrix, distortion, projection = (
        np.array(getattr(info, name, getattr(info, name.upper(), None)), float)
        for name in ("k", "d", "p")
    )
    if not camera_matrix[0]:
        raise CaptureError(f"{info_topic} reports that the camera is not calibrated. {advice}")
    is_rectified = "rect" in image_topic and projection[0] > 0
    if is_rectified:
        camera_matrix = projection.reshape(3, 4)[:, :3]
    roi = info.roi
    size_wh = (roi.width, roi.height) if roi.width else (info.width, info.height)
    lens = Lens.of(camera_matrix, size_wh if all(size_wh) else None)
    lens = replace(lens, cx=lens.cx - roi.x_offset, cy=lens.cy - roi.y_offset)
    if is_rectified or not distortion.any():
        return lens
    is_fisheye = info.distortion_model in ("equidistant", "fisheye")
    coefficients = distortion[:4] if is_fisheye else distortion
    return replace(lens, distortion=tuple(coefficients.tolist()), is_fisheye=is_fisheye)


def _unpack_pixels(message: Any, bytes_per_pixel: int) -> np.ndarray:
    """Return the bytes (H, W, `bytes_per_pixel`) of an Image, without its row padding."""
    validate_image_size(message.width, message.height)
    rows = np.asarray(message.data).reshape(message.height, message.step)
    unpadded_rows = np.ascontiguousarray(rows[:, : message.width * bytes_per_pixel])
    return unpadded_rows.reshape(message.height, message.width, bytes_per_pixel)
