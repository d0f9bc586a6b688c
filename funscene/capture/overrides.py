"""Applies `CaptureOptions` to a capture whose files violate the conventions of their format."""

from dataclasses import replace

import numpy as np

from funscene.capture.capture import Capture, FrameSource
from funscene.capture.lens import Lens
from funscene.capture.poses import FLIP_AXES
from funscene.scene.settings import CaptureOptions


def apply_pose_overrides(pose: np.ndarray, is_opengl: bool, options: CaptureOptions) -> np.ndarray:
    """Return `pose` (4, 4) with `invert_poses`, `pose_factor` and `flip_axes` of `options` applied.

    The overrides refer to the pose as stored, which has OpenGL's axes if `is_opengl` is true.
    Both `pose` and the result have OpenCV's axes.
    """
    pose = pose @ FLIP_AXES if is_opengl else pose.copy()  # revert the reader's conversion
    if options.invert_poses:
        pose = np.linalg.inv(pose)
    pose[:3, 3] *= options.pose_factor or 1
    return pose @ FLIP_AXES if is_opengl != options.flip_axes else pose


def apply_capture_overrides(capture: Capture, options: CaptureOptions) -> Capture:
    """Return `capture` with the intrinsics, pose and depth overrides of `options` applied."""

    def override_frame(source: FrameSource) -> FrameSource:
        lens = Lens.of(options.intrinsics) if options.intrinsics else source.lens
        return replace(
            source,
            lens=replace(lens, size_wh=options.intrinsics_size or lens.size_wh),
            pose=apply_pose_overrides(source.pose, capture.is_opengl, options),
            depth_factor=options.depth_factor or 1,
        )

    frames = capture.frames
    if options != CaptureOptions():
        frames = [override_frame(source) for source in frames]
    return replace(capture, frames=frames, options=options)
