"""The reader protocol and the types that readers return. Images are loaded lazily."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from funscene.capture.lens import ImageSize, Lens, get_image_size, validate_aspect_ratio
from funscene.capture.resampling import register_depth, resample_image
from funscene.capture.tree import PARSE_ERRORS, Folder
from funscene.scene.errors import CaptureError, FrameError
from funscene.scene.frame import Camera, DepthView, Frame
from funscene.scene.settings import CaptureOptions

MAX_FRAMES = 200_000

type ImageLoader = Callable[[], np.ndarray]


@dataclass(frozen=True)
class FrameSource:
    """The pose and intrinsics of one frame, and functions that read its images."""

    name: str
    lens: Lens  # of the colour image
    pose: np.ndarray  # (4, 4) camera-to-world, with OpenCV's axes
    read_rgb: ImageLoader  # (H, W, 3) uint8
    read_depth_m: ImageLoader  # of any resolution; 0 where invalid
    read_confidence: ImageLoader | None = None  # 0 where the depth is unreliable
    depth_lens: Lens | None = None  # None if depth and colour have the same field of view
    depth_to_colour: np.ndarray | None = None  # (4, 4) extrinsics; None for the identity
    depth_factor: float = 1.0  # multiplies the depth
    turns: int = 0  # anticlockwise quarter turns that make the image upright

    @cached_property
    def camera(self) -> Camera:
        """The camera of the frame that `load_frame` returns."""
        camera = Camera(self.lens.matrix, self.pose)
        return camera.apply_quarter_turns(self.turns, self.lens.size_wh or (0, 0))

    @property
    def size_wh(self) -> ImageSize:
        """The size of the upright image."""
        assert self.lens.size_wh is not None  # set by `open_capture`
        return self.lens.size_wh[::-1] if self.turns % 2 else self.lens.size_wh

    def load_frame(self) -> Frame:
        """Load the undistorted, upright colour image and the depth registered to it."""
        return Frame(self.camera, self.load_depth_view().depth_m, self.name, self.load_rgb())

    def load_rgb(self) -> np.ndarray:
        """Load the undistorted, upright colour image as (H, W, 3) uint8."""
        rgb = self.read_rgb()
        assert self.lens.size_wh is not None
        validate_aspect_ratio(
            get_image_size(rgb), self.lens.size_wh, f"{self.name}: its colour and its intrinsics"
        )
        undistorted = resample_image(rgb, self.lens, self.lens)
        return np.ascontiguousarray(np.rot90(undistorted, self.turns))

    def load_depth_view(self, stride: int = 1) -> DepthView:
        """Load the upright depth map, resampled to every `stride`-th pixel of the colour image."""
        depth_m = self.read_depth_m()
        depth_size = get_image_size(depth_m)
        lens, depth_lens = self.lens, self.depth_lens or self.lens
        assert lens.size_wh is not None
        validate_aspect_ratio(
            depth_lens.size_wh or depth_size, depth_size, f"{self.name}: its colour and depth"
        )
        if self.read_confidence:
            confidence = self.read_confidence()
            if confidence.shape == depth_m.shape:
                depth_m = depth_m * (confidence > 0)
        if self.depth_factor != 1:
            depth_m = depth_m * np.float32(self.depth_factor)
        if self.depth_to_colour is not None:
            depth_m, depth_lens = register_depth(depth_m, depth_lens, self.depth_to_colour, lens)
        width, height = (math.ceil(length / stride) for length in lens.size_wh)
        fx, fy, cx, cy = (value / stride for value in (lens.fx, lens.fy, lens.cx, lens.cy))
        output_lens = replace(lens, fx=fx, fy=fy, cx=cx, cy=cy, size_wh=(width, height))
        depth_m = resample_image(depth_m, depth_lens, output_lens)
        view = DepthView(Camera(output_lens.matrix, self.pose), depth_m)
        return view.apply_quarter_turns(self.turns)


@dataclass(frozen=True)
class Capture:
    """A posed RGB-D sequence. `open_capture` sets `layout`, `place` and `options`."""

    frames: list[FrameSource]  # those with colour, depth and a usable pose, in recording order
    skipped: list[str] = field(default_factory=list)  # one error message per omitted frame
    up: np.ndarray | None = None  # (3,), if the dataset format defines it
    is_opengl: bool = False  # whether the stored poses have OpenGL's axes
    warnings: list[str] = field(default_factory=list)
    layout: str = ""  # the reader's `LAYOUT`
    place: str = ""  # the path that the user passed
    options: CaptureOptions = field(default_factory=CaptureOptions)


class Reader(Protocol):
    """The reader of one dataset format, usually a module.

    Third-party readers register under the entry point group `funscene.readers`.
    """

    LAYOUT: str  # the format's name

    def recognises(self, directory: Folder, /) -> bool:
        """Return whether `directory` is the root of a capture in this format."""

    def read(self, directory: Folder, options: CaptureOptions, /) -> Capture:
        """Read the poses and intrinsics in `directory`. Images need not be decoded yet."""


def gather[Entry, Result](
    entries: Iterable[Entry], parse_entry: Callable[[Entry], Result]
) -> tuple[list[Result], list[str]]:
    """Apply `parse_entry` to `entries`; return the results and one message per failed entry.

    Raises `CaptureError` if there are more than `MAX_FRAMES` entries.
    """
    entry_list: Sequence[Entry] = entries if isinstance(entries, Sequence) else list(entries)
    if len(entry_list) > MAX_FRAMES:
        raise CaptureError(
            f"The capture has {len(entry_list):,} frames, over the limit of {MAX_FRAMES:,}. "
            "Subsample it."
        )
    results, error_messages = [], []
    for index, entry in enumerate(entry_list):
        try:
            results.append(parse_entry(entry))
        except FrameError as error:
            error_messages.append(str(error))
        except PARSE_ERRORS as error:
            cause = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            error_messages.append(f"the entry of frame {index} {cause}")
    return results, error_messages


def paired[Entry](
    files: dict[object, Entry], key: object, frame_name: str, file_type: str
) -> Entry:
    """Return `files[key]`, or raise `FrameError` stating that `frame_name` has no `file_type`."""
    if key not in files:
        raise FrameError(f"{frame_name} has no {file_type} file")
    return files[key]
