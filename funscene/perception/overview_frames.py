"""Overview frames: the few keyframes on which the expensive models run.

Fixed-vocabulary detectors search every keyframe. Open-vocabulary detectors and the segmenter run
only on a subset that covers each large surface once. This module holds every consequence of that:
which frames are in the subset, which models run on an image, and how tracks are scored.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Self

from funscene.capture.keyframes import select_overview_frames
from funscene.models.detector import Detector, LazyModel, Segmenter
from funscene.models.presets import PerceptionModels
from funscene.perception.fusion.track import Track
from funscene.perception.fusion.track_scoring import SearchedView, compute_track_confidences
from funscene.perception.scan_frames import ScanFrames
from funscene.visualization.crops import CropWindow

# A detection in an overview frame counts as this many views, because even a clearly visible
# instance appears in few of those frames.
OVERVIEW_VIEW_WEIGHT = 2


@dataclass(frozen=True)
class OverviewFrames:
    """The names of the overview frames, and the rules that depend on them."""

    names: frozenset[str]

    @classmethod
    def from_keyframes(
        cls, frames: ScanFrames, models: PerceptionModels, searches_every_frame: bool = False
    ) -> Self:
        """Select the subset. It is every keyframe if `models` has no expensive model."""
        samples = frames.keyframes
        if not searches_every_frame and (models.is_open_vocabulary or models.segmenter):
            samples = select_overview_frames(samples, frames.report.manhattan_frame.up)
        return cls(frozenset(sample.source.name for sample in samples))

    def select_detectors(
        self, models: PerceptionModels, frame_name: str, crop: CropWindow | None
    ) -> list[LazyModel[Detector]]:
        """Return the detectors to run on a frame, or on its `crop`, which is searched for parts."""
        if crop:
            return [detector for detector in models.detectors if detector.detects_parts]
        return [
            detector
            for detector in models.detectors
            if frame_name in self.names or not detector.is_open_vocabulary
        ]

    def select_segmenter(
        self, models: PerceptionModels, frame_name: str, crop: CropWindow | None
    ) -> LazyModel[Segmenter] | None:
        """Return the segmenter for an uncropped overview frame, and None for any other image."""
        return models.segmenter if crop is None and frame_name in self.names else None

    def score_tracks(
        self,
        tracks: Sequence[Track],
        searched_views: Sequence[SearchedView],
        fixed_vocabulary_labels: Set[str],
    ) -> dict[Track, float]:
        """Return each track's confidence, counting misses only in views that could detect it.

        A track with none of `fixed_vocabulary_labels` was searched for only in overview frames and
        in crops, so the other `searched_views` are no evidence against it.
        """
        open_vocabulary_tracks = [
            track
            for track in tracks
            if all(
                fixed_vocabulary_labels.isdisjoint(observation.label_scores)
                for observation in track.observations.values()
            )
        ]
        open_vocabulary_views = [
            (sample, region)
            for sample, region in searched_views
            if region is not None or sample.source.name in self.names
        ]
        is_subset = len(open_vocabulary_views) < len(searched_views)
        return compute_track_confidences(tracks, searched_views) | compute_track_confidences(
            open_vocabulary_tracks, open_vocabulary_views, OVERVIEW_VIEW_WEIGHT if is_subset else 1
        )
