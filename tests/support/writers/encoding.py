"""Encoders and file output for the capture writers."""

import io
import json
import shutil
import zipfile
import zlib

import av
import cv2
import numpy as np

THUMBNAIL = np.full((96, 128, 3), (255, 0, 255), np.uint8)  # a colour that is absent from the room


def quantize_depth(depth_m, units_per_m=1000):
    """Convert `depth_m` to uint16, with `units_per_m` units per metre."""
    return np.rint(depth_m * units_per_m).astype(np.uint16)


def encode_image(suffix, image):
    """Encode an RGB or single-channel `image` in the format of `suffix`, such as ".png"."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, image)[1].tobytes()


def format_row(*values, separator=" "):
    return separator.join(map(str, values)) + "\n"


def format_table(matrix, separator=" "):
    return "".join(format_row(*values, separator=separator) for values in matrix)


def compress_deflate(data):
    """Compress `data` to a raw DEFLATE stream, without a zlib header."""
    return zlib.compress(data, 1, wbits=-15)


def write_file(path, content):
    """Write bytes, text, a dict as JSON, or an array in the format of the suffix of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, content)
    elif isinstance(content, np.ndarray):
        path.write_bytes(encode_image(path.suffix, content))
    elif isinstance(content, dict):
        path.write_text(json.dumps(content, indent=1, default=lambda array: array.tolist()))
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def move_to_zip(directory, archive_path, compression=zipfile.ZIP_DEFLATED):
    """Archive `directory` at `archive_path` in lexicographic order, then delete `directory`."""
    paths = sorted(directory.rglob("*"))
    with zipfile.ZipFile(archive_path, "w", compression, compresslevel=1) as archive:
        for path in paths:
            archive.write(path, path.relative_to(directory))
    shutil.rmtree(directory)
    return archive_path


def encode_video(images, container, codec):
    """Encode RGB `images` with B-frames, so that decode order differs from presentation order."""
    settings = "bframes=2:b-adapt=0:scenecut=0"
    options = {
        "libx264": {"x264-params": f"{settings}:threads=1"},
        "libx265": {"x265-params": f"{settings}:pools=none:frame-threads=1:log-level=none"},
    }[codec]
    data = io.BytesIO()
    with av.open(data, "w", container) as output:
        stream = output.add_stream(codec, 60, {"preset": "ultrafast", "crf": "14", **options})
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt = "yuv420p"
        for index, image in enumerate(images):
            planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return data.getvalue()
