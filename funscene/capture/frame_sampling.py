"""Low-resolution frame samples, shared by validation, gravity alignment and keyframe selection."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from funscene.capture.capture import FrameSource
from funscene.capture.lens import ImageSize
from funscene.scene.errors import FrameError
from funscene.scene.frame import DepthView
from funscene.scene.progress import Progress

SAMPLE_SIZE_PX = 80  # along the longer side
# A pose is redundant if both its translation and its rotation from the last one are below these.
MIN_TRANSLATION_M = 0.02
MIN_ROTATION_RAD = np.radians(1.5)
# Poses in one grid cell of camera position and viewing direction count as the same viewpoint.
POSITION_CELL_M = 0.05
DIRECTION_CELL_RAD = 0.06
MIN_FRAME_SAMPLES = 8  # even for a stationary camera
THREAD_COUNT = 4


@dataclass(frozen=True)
class FrameSample:
    """The subsampled depth and the sharpness of one frame."""

    source: FrameSource
    view: DepthView  # subsampled to about SAMPLE_SIZE_PX
    sharpness: float  # comparable only within one capture

    @property
    def image_wh(self) -> ImageSize:
        """The size of the full-resolution upright image."""
        return self.source.size_wh

    def apply_quarter_turns(self, turn_count: int) -> FrameSample:
        """Rotate an unrotated sample anticlockwise by `turn_count` times 90 degrees."""
        if not turn_count:
            return self
        view = self.view.apply_quarter_turns(turn_count)
        return FrameSample(replace(self.source, turns=turn_count), view, self.sharpness)


class PoseChangeFilter:
    """Rejects redundant frames by pose alone, so that cost scales with trajectory length.

    If `revisits` is true, a viewpoint is accepted again when the camera returns to it.
    """

    def __init__(self, revisits: bool = False) -> None:
        self._accepts_revisits = revisits
        self._visited_cells: set[bytes] = set()
        self._last_pose: np.ndarray | None = None

    def accept_pose(self, pose: np.ndarray) -> bool:
        """Return whether the camera-to-world `pose` (4, 4) is a new viewpoint; if so, record it."""
        if self._last_pose is not None:
            translation_m = np.linalg.norm(pose[:3, 3] - self._last_pose[:3, 3])
            rotation_cosine = ((pose[:3, :3] * self._last_pose[:3, :3]).sum() - 1) / 2
            if translation_m < MIN_TRANSLATION_M and rotation_cosine > np.cos(MIN_ROTATION_RAD):
                return False
        cell = np.r_[pose[:3, 3] // POSITION_CELL_M, pose[:3, 2] // DIRECTION_CELL_RAD].tobytes()
        if cell in self._visited_cells and not self._accepts_revisits:
            return False
        self._visited_cells.add(cell)
        self._last_pose = pose
        return True


def sample_uniformly(frames: Sequence[FrameSource], count: int) -> list[FrameSource]:
    """Return up to `count` evenly spaced `frames`, including the first and the last."""
    indices = np.unique(np.linspace(0, len(frames) - 1, count).round().astype(int))
    return [frames[index] for index in indices]


def select_distinct_frames(frames: Sequence[FrameSource], revisits: bool) -> list[FrameSource]:
    """Return the `frames` that `PoseChangeFilter(revisits)` accepts.

    If there are fewer than `MIN_FRAME_SAMPLES`, return that many evenly spaced frames instead.
    """
    pose_filter = PoseChangeFilter(revisits)
    distinct_frames = [source for source in frames if pose_filter.accept_pose(source.pose)]
    if len(distinct_frames) < MIN_FRAME_SAMPLES:
        return sample_uniformly(frames, MIN_FRAME_SAMPLES)
    return distinct_frames


def load_subsampled_depth(source: FrameSource) -> DepthView:
    """Load the depth of `source` at about `SAMPLE_SIZE_PX`. Raises `FrameError` if it is all 0."""
    view = source.load_depth_view(max(1, max(source.size_wh) // SAMPLE_SIZE_PX))
    if not view.depth_m.any():
        raise FrameError(f"{source.name} has an empty depth image")
    return view


def load_frame_sample(source: FrameSource) -> FrameSample | FrameError:
    """Return the sample of `source`, or the error if an image is unreadable or blank."""
    try:
        rgb = source.load_rgb()
        if np.ptp(rgb[::8, ::8]) == 0:
            raise FrameError(f"{source.name} has a blank colour image")
        return FrameSample(source, load_subsampled_depth(source), compute_sharpness(rgb))
    except FrameError as error:
        return error


def load_frame_samples(
    frames: Sequence[FrameSource], progress: Progress, sample_cache: dict[str, FrameSample]
) -> tuple[list[FrameSample], list[str]]:
    """Load `frames` in a thread pool; return the samples and one message per unreadable frame.

    A frame whose name is in `sample_cache` is not decoded. New samples are added to it.
    """

    def get_or_load_sample(source: FrameSource) -> FrameSample | FrameError:
        result = sample_cache.get(source.name) or load_frame_sample(source)
        if isinstance(result, FrameSample):
            sample_cache[source.name] = result
        return result

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        try:
            futures = [pool.submit(get_or_load_sample, source) for source in frames]
            results = [
                future.result() for future in progress.track_items(futures, "Reading frames")
            ]
        finally:
            pool.shutdown(cancel_futures=True)
    samples = [result for result in results if isinstance(result, FrameSample)]
    return samples, [str(result) for result in results if isinstance(result, FrameError)]


def compute_sharpness(rgb: np.ndarray) -> float:
    """Return the fraction of gradient energy that a 5-pixel box blur removes from `rgb` (H, W, 3).

    The result is the lower of the horizontal and vertical fractions. As a ratio, it is nearly
    independent of the amount of texture.
    """
    stride = max(1, max(rgb.shape) // 640)
    green = rgb[::stride, ::stride, 1]
    fractions = []
    for scanlines in (green[::4].astype(np.float32), green.T[::4].astype(np.float32)):
        blurred_gradients = (scanlines[:, 5:] - scanlines[:, :-5]) / 5  # means of 5 gradients
        gradient_energy = np.square(np.diff(scanlines)).sum() + 1e-6
        fractions.append(1 - np.square(blurred_gradients).sum() / gradient_energy)
    return float(min(fractions))
