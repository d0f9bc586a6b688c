"""Frame-by-frame data association: assigns each observation to a track, or starts a new one.

Within each category family, pairs are gated by center distance, scored by 3D box overlap, and
matched one-to-one by linear sum assignment (the Hungarian method).
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from funscene.perception.backprojection import Observation
from funscene.perception.fusion.bounds import intersect_bounds, project_bounds, unite_bounds
from funscene.perception.fusion.track import Track
from funscene.scene.detections import compute_box_containment

# By category shape: the padding along right, up and out that allows for inexact 2D boxes and pose
# drift. The error is largest in depth.
TOLERANCE_M = {
    "mounted": np.array([0.04, 0.04, 0.09]),
    "panel": np.array([0.03, 0.03, 0.15]),
    "solid": np.array([0.1, 0.1, 0.2]),
}
MIN_OVERLAP = {"mounted": 0.2, "panel": 0.4, "solid": 0.3}
MIN_PANEL_NORMAL_COSINE = 0.6  # panels that meet at a corner are separate instances


class Tracker:
    """Maintains the tracks of one scene as the observations of each frame arrive."""

    def __init__(self) -> None:
        self._tracks_by_family: dict[str, list[Track]] = defaultdict(list)

    @property
    def tracks(self) -> list[Track]:
        """All tracks, grouped by category family."""
        return [track for tracks in self._tracks_by_family.values() for track in tracks]

    def add_frame(self, observations: Sequence[Observation]) -> None:
        """Associate the `observations` of one frame with tracks; unmatched ones start new tracks.

        The assignment is one-to-one, so two instances detected in the same frame stay separate.
        """
        observations_by_family = defaultdict(list)
        for observation in observations:
            observations_by_family[observation.category.family].append(observation)
        for family, family_observations in observations_by_family.items():
            tracks = self._tracks_by_family[family]
            affinities = _compute_affinity_matrix(family_observations, tracks)
            assignment = dict(zip(*linear_sum_assignment(affinities, maximize=True), strict=True))
            for row, observation in enumerate(family_observations):
                if row in assignment and affinities[row, assignment[row]] > 0:
                    tracks[assignment[row]].add_observations([observation])
                else:
                    tracks.append(Track.from_observation(observation))

    def merge(self, target: Track, source: Track) -> None:
        """Add the observations of `source` to `target`, and remove `source` from the tracker."""
        target.merge_track(source)
        self._tracks_by_family[source.category.family].remove(source)

    def merge_duplicates(self) -> list[tuple[Track, Track]]:
        """Merge tracks whose boxes have converged, each into the one with the higher total score.

        Returns a (target, removed duplicate) pair for each merge.
        """
        merged_pairs = []
        for tracks in self._tracks_by_family.values():
            ranked = sorted(tracks, key=lambda track: -track.total_score)
            tree = KDTree(np.reshape([track.box.center for track in ranked], (-1, 3)))
            removed_indices: set[int] = set()
            for index, track in enumerate(ranked):
                if index in removed_indices:
                    continue
                radius_m = _compute_gating_radius_m(track)
                for other_index in sorted(tree.query_ball_point(track.box.center, radius_m)):
                    if other_index <= index or other_index in removed_indices:
                        continue
                    other = ranked[other_index]
                    if _is_duplicate(track, other):
                        merged_pairs.append((track, other))
                        self.merge(track, other)
                        removed_indices.add(other_index)
        return merged_pairs


def compute_overlap(track: Track, other: Track | Observation) -> float:
    """Return the minimum, over the three axes of `track.box`, of the two boxes' 1D IoU.

    The intervals are padded by `TOLERANCE_M`. The result is at most 1, and is negative if the
    padded boxes are disjoint. It is 0 for panels whose normals differ too much.
    """
    axes = track.box.axes
    shape = track.category.shape
    if shape == "panel" and axes[:, 2] @ other.box.axes[:, 2] < MIN_PANEL_NORMAL_COSINE:
        return 0.0
    bounds, truncation_mask = project_bounds(track.box, track.truncation_mask, axes)
    other_bounds, other_truncation_mask = project_bounds(other.box, other.truncation_mask, axes)
    tolerance_m = TOLERANCE_M[shape]
    intersection = intersect_bounds(bounds, other_bounds)
    union = unite_bounds(bounds, other_bounds)
    intersection_size = intersection[1] - intersection[0]
    # Where one box is truncated, the other's extent beyond that side does not count in the union.
    is_truncated = np.where(intersection == bounds, truncation_mask, other_truncation_mask)
    union = np.where(is_truncated & (intersection_size > tolerance_m), intersection, union)
    union_size = union[1] - union[0]
    return float(((intersection_size + 2 * tolerance_m) / (union_size + 2 * tolerance_m)).min())


def _compute_affinity_matrix(
    observations: Sequence[Observation], tracks: Sequence[Track]
) -> np.ndarray:
    """Return the (observations, tracks) matrix of affinities; 0 where a pair cannot match."""
    centers = np.reshape([track.box.center for track in tracks], (-1, 3))
    track_radii_m = np.array([_compute_gating_radius_m(track) for track in tracks])
    affinities = np.zeros((len(observations), len(tracks)))
    for row, observation in enumerate(observations):
        distances_m = np.linalg.norm(centers - observation.box.center, axis=1)
        gating_radii_m = np.maximum(track_radii_m, _compute_gating_radius_m(observation))
        for column in np.flatnonzero(distances_m < gating_radii_m).tolist():
            overlap = compute_overlap(tracks[column], observation)
            if overlap > MIN_OVERLAP[observation.category.shape]:
                # At equal overlap, prefer a well-supported track to one from an outlier box.
                support = min(tracks[column].total_score, 2)
                affinities[row, column] = overlap * observation.score**0.5 * support**0.25
    return affinities


def _compute_gating_radius_m(instance: Track | Observation) -> float:
    return float(np.linalg.norm(instance.box.size) / 2 + 0.25)


def _is_duplicate(track: Track, other: Track) -> bool:
    """Whether the tracks overlap in 3D, and also in 2D in every frame that observed both."""
    if compute_overlap(track, other) < MIN_OVERLAP[track.category.shape]:
        return False
    box_pairs = (
        (observation.box_xyxy, other.observations[frame_name].box_xyxy)
        for frame_name, observation in track.observations.items()
        if frame_name in other.observations
    )
    return all(
        compute_box_containment(box_xyxy[None], other_box_xyxy[None])[0, 0] > 0.3
        for box_xyxy, other_box_xyxy in box_pairs
    )
