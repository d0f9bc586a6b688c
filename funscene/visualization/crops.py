"""Image crops around nodes, and their layout in contact sheets for a vision model."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np
from PIL import Image, ImageDraw, ImageFont

OUTLINE_COLOR = (255, 0, 0)
MAX_SHEET_WH = (1560, 1100)  # Vision models downscale larger images.
TITLE_HEIGHT_PX = 26
GAP_PX = 4
# For choosing a crop, a box's side is taken to be at least this fraction of the image's long side.
MIN_BOX_SIDE_FRACTION = 0.045

type CropWindow = tuple[int, int, int, int]  # Left, top, right and bottom, in pixels.


def compute_crop_window(
    box_xyxy: Sequence[float], image_wh: tuple[int, int], scale: float, min_side_px: float
) -> CropWindow:
    """Return a square around `box_xyxy`, shifted and clipped to an image of size `image_wh`.

    Before clipping, its side is `scale` times the box's long side, and at least `min_side_px`.
    """
    top_left, bottom_right = np.reshape(box_xyxy, (2, 2))
    window_wh = np.minimum(max(scale * (bottom_right - top_left).max(), min_side_px), image_wh)
    origin = np.clip((top_left + bottom_right - window_wh) / 2, 0, image_wh - window_wh)
    left, top, right, bottom = np.rint(np.r_[origin, origin + window_wh]).astype(int).tolist()
    return left, top, right, bottom


def create_outlined_crop(
    rgb: np.ndarray, box_xyxy: Sequence[float], scale: float, side_px: int
) -> Image.Image:
    """Return a crop of the (H, W, 3) image `rgb`, with the pixel box `box_xyxy` outlined in red.

    The crop covers `scale` times the box, and is resized to a long side of `side_px`.
    """
    height, width = rgb.shape[:2]
    min_side_px = scale * MIN_BOX_SIDE_FRACTION * max(width, height)
    left, top, right, bottom = compute_crop_window(box_xyxy, (width, height), scale, min_side_px)
    zoom = side_px / max(right - left, bottom - top)
    size_wh = max(1, round((right - left) * zoom)), max(1, round((bottom - top) * zoom))
    crop = Image.fromarray(rgb[top:bottom, left:right]).resize(size_wh, Image.Resampling.BICUBIC)
    outline_xyxy = np.subtract(box_xyxy, [left, top, left, top]) * zoom + [-4, -4, 4, 4]
    draw = ImageDraw.Draw(crop)
    # The white border keeps the outline visible on red surfaces.
    draw.rectangle((outline_xyxy + [-1, -1, 1, 1]).tolist(), outline="white", width=4)
    draw.rectangle(outline_xyxy.tolist(), outline=OUTLINE_COLOR, width=2)
    return crop


def create_image_strip(title: str, tiles: Sequence[Image.Image]) -> Image.Image:
    """Return one or more `tiles` side by side, under `title`."""
    width = sum(tile.width + GAP_PX for tile in tiles)
    height = max(tile.height for tile in tiles) + TITLE_HEIGHT_PX
    strip = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(strip).text((4, 2), title, "black", ImageFont.load_default(TITLE_HEIGHT_PX - 6))
    left = 0
    for tile in tiles:
        strip.paste(tile, (left, TITLE_HEIGHT_PX))
        left += tile.width + GAP_PX
    return strip


def create_contact_sheets(strips: Sequence[Image.Image]) -> list[Image.Image]:
    """Arrange one or more `strips` in row order, in as few grids of MAX_SHEET_WH as possible."""
    cell_width = max(strip.width for strip in strips) + 4 * GAP_PX
    cell_height = max(strip.height for strip in strips) + GAP_PX
    column_count = max(1, MAX_SHEET_WH[0] // cell_width)
    row_count = max(1, MAX_SHEET_WH[1] // cell_height)
    sheets = []
    for batch in batched(strips, column_count * row_count, strict=False):
        width = cell_width * min(column_count, len(batch))
        height = cell_height * math.ceil(len(batch) / column_count)
        sheet = Image.new("RGB", (width, height), "white")
        for index, strip in enumerate(batch):
            row, column = divmod(index, column_count)
            sheet.paste(strip, (column * cell_width, row * cell_height))
        sheets.append(sheet)
    return sheets
