"""The frames of a validated capture that a build reads: samples, keyframes and full images."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from scipy.spatial import KDTree

from funscene.capture.frame_sampling import FrameSample
from funscene.capture.keyframes import select_keyframes
from funscene.capture.validation import CaptureReport
from funscene.scene.frame import Frame

FRAME_CACHE_SIZE = 8

type FrameLoader = Callable[[str], Frame]  # Takes a frame's name.


@dataclass(frozen=True)
class ScanFrames:
    """A capture's validation report, its keyframes, and an LRU-cached loader of full frames."""

    report: CaptureReport
    keyframes: Sequence[FrameSample]
    load_frame: FrameLoader

    @classmethod
    def from_report(
        cls,
        report: CaptureReport,
        searches_every_frame: bool = False,
        preferred_keyframes: Collection[str] = (),
    ) -> Self:
        """Select the keyframes of `report`; with `searches_every_frame`, every sample is one.

        `preferred_keyframes` names frames whose detections an earlier build has cached.
        """
        keyframes = report.frame_samples
        if not searches_every_frame:
            keyframes = select_keyframes(keyframes, report.manhattan_frame.up, preferred_keyframes)
        sources = {source.name: source for source in report.capture.frames}

        @lru_cache(FRAME_CACHE_SIZE)
        def load_frame(name: str) -> Frame:
            return sources[name].load_frame()

        return cls(report, keyframes, load_frame)

    @cached_property
    def camera_position_tree(self) -> KDTree:
        """The camera position of each of `report.frame_samples`, in that order."""
        return KDTree([sample.view.camera.position for sample in self.report.frame_samples])

    @cached_property
    def keyframe_names(self) -> list[str]:
        """The frame name of each keyframe."""
        return [keyframe.source.name for keyframe in self.keyframes]
