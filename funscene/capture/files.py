"""Decoding of a capture's image, text and JSON files, and matching of files by frame name.

Each `read_*` function raises `FrameError`, naming the file, if it cannot be decoded.
"""

import io
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from funscene.capture.tree import File, compute_natural_sort_key
from funscene.scene.errors import FrameError
from funscene.scene.numbers import parse_numbers, parse_rows

MAX_IMAGE_PIXELS = 50_000_000
INVALID_DEPTH_VALUE = 65535  # in integer depth images, in addition to 0
MILLIMETERS_PER_M = 1000
IMAGE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
# File name patterns of colour and depth images.
PICTURE = r".*\.(jpe?g|png)"
DEPTH = r".*\.(png|npy|exr|tiff?)"


def create_memory_file(data: bytes | memoryview, description: str) -> File:
    """Wrap `data`, such as part of a larger file. `description` names it in error messages."""
    return File(description, description, lambda: io.BytesIO(data))


def validate_image_size(width: int, height: int) -> None:
    """Raise `ValueError` unless both sides are positive and the area is within the limit."""
    if not 0 < width * height <= MAX_IMAGE_PIXELS or width <= 0:
        raise ValueError(
            f"{width}x{height} is empty, or over the limit of {MAX_IMAGE_PIXELS:,} pixels"
        )


def read_image(file: File, mode: str | None = None) -> np.ndarray:
    """Decode `file` to an (H, W) or (H, W, C) array, converting it to the PIL `mode` if set.

    The EXIF orientation is ignored, since poses and intrinsics refer to the pixels as stored.
    """
    with file.wrap_parse_errors("an image"):
        try:
            image = Image.open(io.BytesIO(file.read_bytes()), formats=IMAGE_FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError("it is not a JPEG or PNG file") from None
        except Image.DecompressionBombError:
            raise ValueError(f"over the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
        validate_image_size(*image.size)
        return np.asarray(image.convert(mode) if mode and image.mode != mode else image)


def read_rgb(file: File) -> np.ndarray:
    """Decode `file` to (H, W, 3) uint8 RGB."""
    return read_image(file, "RGB")


def read_confidence(file: File) -> np.ndarray:
    """Decode `file` to an (H, W) uint8 depth confidence map."""
    return read_image(file, "L")


def read_depth_m(file: File, units_per_m: float = MILLIMETERS_PER_M) -> np.ndarray:
    """Decode an image, `.npy` or `.exr` `file` to (H, W) depth; see `convert_depth_to_meters`."""
    with file.wrap_parse_errors("depth"):
        if file.suffix == ".npy":
            raw_depth = np.squeeze(_read_npy(file.read_bytes()))
        elif file.suffix == ".exr":
            raw_depth = _read_exr(file)
        else:
            raw_depth = read_image(file)
        validate_raw_depth(raw_depth)
        return convert_depth_to_meters(raw_depth, units_per_m)


def validate_raw_depth(raw_depth: np.ndarray) -> None:
    """Raise `ValueError` unless `raw_depth` is (H, W) with at least 16 bits per pixel."""
    if raw_depth.ndim != 2 or raw_depth.dtype.itemsize < 2:
        raise ValueError("it is not a 16-bit, single-channel depth image")


def convert_depth_to_meters(
    raw_depth: np.ndarray, units_per_m: float = MILLIMETERS_PER_M
) -> np.ndarray:
    """Convert `raw_depth` (H, W) to float32 metres, with 0 for invalid pixels.

    Integers are divided by `units_per_m`. Floats are in metres already, unless their median
    exceeds 100, in which case they are divided too.
    """
    if raw_depth.dtype.kind != "f":
        depth = np.where(raw_depth == INVALID_DEPTH_VALUE, 0, raw_depth.clip(0))
        return depth.astype(np.float32) / np.float32(units_per_m)
    depth = np.nan_to_num(raw_depth.astype(np.float32), nan=0, posinf=0, neginf=0).clip(0, 1e6)
    samples = depth[::4, ::4][depth[::4, ::4] > 0]
    return depth / np.float32(units_per_m) if samples.size and np.median(samples) > 100 else depth


def _read_npy(data: bytes) -> np.ndarray:
    """Load an array, validating the size in its header before any allocation."""
    stream = io.BytesIO(data)
    if np.lib.format.read_magic(stream) == (1, 0):
        shape = np.lib.format.read_array_header_1_0(stream)[0]
    else:
        shape = np.lib.format.read_array_header_2_0(stream)[0]
    validate_image_size(int(np.prod(shape, dtype=float)), 1)
    return np.load(io.BytesIO(data), allow_pickle=False)


def _read_exr(file: File) -> np.ndarray:
    """Return channel R, Z or Y, in that order of preference, or else the first channel."""
    import OpenEXR

    data = file.read_bytes()
    min_xy, max_xy = OpenEXR.File(io.BytesIO(data), header_only=True).header()["dataWindow"]
    validate_image_size(int(max_xy[0]) - int(min_xy[0]) + 1, int(max_xy[1]) - int(min_xy[1]) + 1)
    channels = OpenEXR.File(io.BytesIO(data), separate_channels=True).channels()
    return next(channels[name] for name in ("R", "Z", "Y", *channels) if name in channels).pixels


def read_json(file: File) -> Any:
    """Parse `file` as JSON."""
    with file.wrap_parse_errors("JSON"):
        return json.loads(file.read_bytes())


def read_text(file: File) -> str:
    """Decode `file` as UTF-8, with an optional byte order mark."""
    with file.wrap_parse_errors("UTF-8 text"):
        return file.read_bytes().decode("utf-8-sig")


def read_rows(file: File) -> list[list[str]]:
    """Return the fields of each line of `file`, omitting comments and blank lines."""
    return parse_rows(read_text(file))


def read_numbers(file: File) -> np.ndarray:
    """Return all numbers of a text `file` as a 1D array."""
    with file.wrap_parse_errors("a table of numbers"):
        return np.array(parse_numbers(read_text(file)))


def read_table(file: File, column_count: int) -> np.ndarray:
    """Return the (N, `column_count`) table in `file`, without a header or a truncated last row."""
    rows = read_rows(file)
    if rows and all(field[0].isalpha() for field in rows[0]) and "nan" not in rows[0]:
        rows = rows[1:]
    if len(rows) > 1 and len(rows[-1]) < column_count:
        rows = rows[:-1]
    with file.wrap_parse_errors(f"rows of {column_count} numbers"):
        for row in rows:
            if len(row) != column_count:
                raise ValueError(f"the row that starts with {row[0]} has {len(row)} fields")
        return np.array(rows, float).reshape(-1, column_count)


def by_stem(files: Iterable[File], prefix: str = "") -> dict[object, File]:
    """Index `files` by the frame key (`key_of`) of their names after `prefix`.

    The first file with a key is retained. Raises `FrameError` if two names differ only in case or
    zero padding.
    """
    files_by_key: dict[object, File] = {}
    for file in files:
        key = key_of(file.name[len(prefix) :])
        existing = files_by_key.get(key)
        if existing is None:
            files_by_key[key] = file
        elif existing.suffix == file.suffix and "." not in existing.stem + file.stem:
            raise FrameError(f"{existing.place} and {file.name} are the same frame. Delete one")
    return files_by_key


def key_of(name: str) -> object:
    """Return the hashable frame key of the file `name`, ignoring case, zero padding and suffixes.

    A decimal point does not start a suffix: "7.25.Clean.png" has the key of "7.25.jpg".
    """
    parts = compute_natural_sort_key(name)
    for index, part in enumerate(parts):
        if isinstance(part, str) and "." in part:
            return (*parts[:index], part.partition(".")[0])
    return parts
