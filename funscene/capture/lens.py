"""Camera intrinsics and image sizes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from funscene.capture.files import read_numbers, validate_image_size
from funscene.capture.tree import File
from funscene.scene.errors import FrameError

ASPECT_RATIO_TOLERANCE = 0.02  # relative

type ImageSize = tuple[int, int]  # (width, height) in pixels


@dataclass(frozen=True)
class Lens:
    """Camera intrinsics in pixels, with distortion. Invalid values raise `ValueError`."""

    fx: float
    fy: float
    cx: float
    cy: float
    size_wh: ImageSize | None = None  # the calibration resolution; None means that of the images
    distortion: tuple[float, ...] = ()  # in OpenCV's order: k1, k2, p1, p2, k3, ...
    is_fisheye: bool = False  # if true, `distortion` is k1 to k4

    def __post_init__(self) -> None:
        values = np.array([self.fx, self.fy, self.cx, self.cy, *self.distortion], float)
        if not ((np.abs(values) < 1e6).all() and min(self.fx, abs(self.fy)) > 1):
            raise ValueError("it is not a camera matrix")
        if self.size_wh:
            validate_image_size(*self.size_wh)
        if len(self.distortion) not in ((0, 4) if self.is_fisheye else (0, 4, 5, 8, 12, 14)):
            raise ValueError(f"no distortion model has {len(self.distortion)} coefficients")

    @classmethod
    def of(cls, numbers: ArrayLike, size_wh: ImageSize | None = None) -> Lens:
        """Create intrinsics from `numbers`: a row-major 3x3 or 4x4 matrix, or (fx, fy, cx, cy)."""
        values = np.asarray(numbers, float).ravel()
        if len(values) in (9, 16):
            matrix = values.reshape(-1, 3 if len(values) == 9 else 4)
            if np.allclose(matrix[2, :3], [0, 0, 1]):
                values = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
        if len(values) != 4:
            raise ValueError("it is not a camera matrix: fx 0 cx, 0 fy cy, 0 0 1")
        fx, fy, cx, cy = values.tolist()
        return cls(fx, fy, cx, cy, size_wh and (int(size_wh[0]), int(size_wh[1])))

    @property
    def matrix(self) -> np.ndarray:
        """The camera matrix K (3, 3)."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def is_distorted(self) -> bool:
        """Whether the model differs from an ideal pinhole."""
        return self.is_fisheye or any(self.distortion)

    def scale_to_size(self, size_wh: ImageSize) -> Lens:
        """Return the intrinsics of the same field of view at the resolution `size_wh`."""
        width, height = self.size_wh or size_wh
        scale_x, scale_y = size_wh[0] / width, size_wh[1] / height
        return replace(
            self,
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=(self.cx + 0.5) * scale_x - 0.5,
            cy=(self.cy + 0.5) * scale_y - 0.5,
            size_wh=size_wh,
        )


def read_lens(file: File, size_wh: ImageSize | None = None) -> Lens:
    """Read intrinsics for the resolution `size_wh` from a text `file`; see `Lens.of`."""
    with file.wrap_parse_errors("intrinsics"):
        return Lens.of(read_numbers(file), size_wh)


def get_image_size(image: np.ndarray) -> ImageSize:
    """Return (width, height) of `image` (H, W, ...)."""
    return image.shape[1], image.shape[0]


def has_same_aspect_ratio(size_a: ImageSize, size_b: ImageSize) -> bool:
    """Return whether the aspect ratios agree within `ASPECT_RATIO_TOLERANCE`."""
    return abs(size_a[0] / size_a[1] * size_b[1] / size_b[0] - 1) <= ASPECT_RATIO_TOLERANCE


def validate_aspect_ratio(size_a: ImageSize, size_b: ImageSize, subject: str) -> None:
    """Raise `FrameError` if the aspect ratios differ. `subject` names the two images."""
    if not has_same_aspect_ratio(size_a, size_b):
        raise FrameError(
            f"{subject} are {size_a[0]}x{size_a[1]} and {size_b[0]}x{size_b[1]}, "
            "so they do not have the same field of view"
        )
