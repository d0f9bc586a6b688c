"""Tracks, which fuse the observations of one instance, and the assignment of parts to parents."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from funscene.memory.point_cloud import voxel_downsample_cloud
from funscene.ontology.categories import Category
from funscene.perception.backprojection import MAX_STANDOFF_M, Observation
from funscene.perception.fusion.bounds import MIN_PARALLEL_COSINE, project_bounds
from funscene.scene.geometry import (
    OrientedBox,
    compute_facing_axes,
    compute_weighted_median,
    find_nearby_pairs,
)

MAX_OBSERVATIONS = 24
# How far a part may lie outside its parent's face. A door's box can end this far inside its true
# edge, which is where handles are mounted.
MAX_LATERAL_OFFSET_M = 0.04


def compute_observation_weight(observation: Observation) -> float:
    """Return the fusion weight, which favors confident, close, frontal and untruncated views."""
    truncation_factor = 0.5 if observation.truncation_mask.any() else 1
    return (
        observation.score**2
        / max(1.0, observation.range_m)
        * observation.incidence_cosine**2
        * truncation_factor
    )


@dataclass(eq=False)
class Track:
    """One instance, fused from its observations. Tracks are compared and hashed by identity.

    At most `MAX_OBSERVATIONS` observations are retained, however many frames observe it.
    """

    category: Category  # of the first observation; all observations share its family
    box: OrientedBox
    truncation_mask: np.ndarray  # (2, 3) bool: the sides that are truncated in every observation
    # The observations with the highest weights, in descending order, by frame name.
    observations: dict[str, Observation] = field(default_factory=dict)
    # The detection score in every frame that observed the instance, by frame name.
    scores: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_observation(cls, observation: Observation) -> Self:
        """Start a track whose only observation is `observation`."""
        track = cls(observation.category, observation.box, observation.truncation_mask)
        track.add_observations([observation])
        return track

    @property
    def is_planar(self) -> bool:
        """Whether the axes of any observation come from a fitted plane."""
        return any(observation.is_planar for observation in self.observations.values())

    @property
    def label(self) -> str:
        """The label with the highest sum of squared scores over the observations."""
        votes: Counter[str] = Counter()
        for observation in self.observations.values():
            votes.update({label: score**2 for label, score in observation.label_scores.items()})
        return votes.most_common(1)[0][0]

    @property
    def total_score(self) -> float:
        """The sum of the detection scores over all frames."""
        return sum(self.scores.values())

    def add_observations(self, observations: Sequence[Observation]) -> None:
        """Add `observations`, keeping the highest-scoring one of each frame, and update `box`."""
        for observation in observations:
            if observation.score >= self.scores.get(observation.frame, 0):
                self.scores[observation.frame] = observation.score
                self.observations[observation.frame] = observation
        ranked = sorted(self.observations.values(), key=compute_observation_weight, reverse=True)
        retained = ranked[:MAX_OBSERVATIONS]
        self.observations = {observation.frame: observation for observation in retained}
        self._update_box(retained)

    def merge_track(self, other: Track) -> None:
        """Add the observations and scores of `other`, which is not modified."""
        self.add_observations(list(other.observations.values()))
        self.scores = other.scores | self.scores

    def best_views(self, top_k: int) -> list[Observation]:
        """Return the `top_k` best observations, ranked by score times size in pixels.

        Truncated observations, and those whose box is larger than the track's, rank lower.
        """

        def compute_view_quality(observation: Observation) -> float:
            area_px = (observation.box_xyxy[2:] - observation.box_xyxy[:2]).prod()
            oversize_factor = min(1, self.box.size.max() / observation.box.size.max()) ** 2
            truncation_factor = 0.5 if observation.truncation_mask.any() else 1
            return float(observation.score * np.sqrt(area_px) * oversize_factor * truncation_factor)

        return sorted(self.observations.values(), key=compute_view_quality, reverse=True)[:top_k]

    def collect_points(self, box: OrientedBox) -> np.ndarray:
        """Return the voxel-downsampled points of the five best views that lie in `box`.

        If none lies within 0.03 m of `box`, all points of those views are used.
        """
        points = np.concatenate([observation.points for observation in self.best_views(5)])
        is_inside = box.compute_axis_distances(points["xyz"]).max(1) < 0.03
        voxel_m = 0.004 if self.category.role == "element" else 0.015
        return voxel_downsample_cloud(points[is_inside] if is_inside.any() else points, voxel_m)

    def _update_box(self, observations: Sequence[Observation]) -> None:
        """Set each side of `box` to its weighted median over the untruncated observations.

        A side that is truncated in every observation is set to its outermost value.
        """
        weights = np.array(
            [
                compute_observation_weight(observation) * (1 if observation.is_planar else 0.3)
                for observation in observations
            ]
        )
        # The normal is the weighted mean of the consensus set with the highest total weight.
        normals = np.array([observation.box.axes[:, 2] for observation in observations])
        is_parallel = normals @ normals.T > MIN_PARALLEL_COSINE
        is_inlier = is_parallel[(is_parallel @ weights).argmax()]
        up = observations[0].box.axes[:, 1]
        axes = compute_facing_axes((weights * is_inlier) @ normals, up)

        projections = [
            project_bounds(observation.box, observation.truncation_mask, axes)
            for observation in observations
        ]
        bounds = np.array([projected_bounds for projected_bounds, _ in projections])
        is_truncated = np.array([projected_mask for _, projected_mask in projections])
        side_weights = (weights * np.where(is_inlier, 1, 0.3))[:, None, None] * ~is_truncated
        median_bounds = compute_weighted_median(bounds, side_weights)
        outermost_bounds = np.array([bounds[:, 0].min(0), bounds[:, 1].max(0)])
        self.truncation_mask = np.asarray(is_truncated.all(0))
        fused_bounds = np.where(self.truncation_mask, outermost_bounds, median_bounds)
        self.box = OrientedBox.from_bounds(fused_bounds, axes)


def assign_parts_to_parents(parts: Sequence[Track], parents: Sequence[Track]) -> dict[Track, Track]:
    """Map each of `parts` that lies on the face of one of `parents` to that parent.

    A panel takes precedence over any other parent, such as the appliance that it belongs to. The
    keys are in the order of `parts`.
    """
    part_centers = [part.box.center for part in parts]
    parent_by_part: dict[Track, Track] = {}
    for is_panel in (False, True):  # panels come last, to overwrite the other assignments
        group = [parent for parent in parents if (parent.category.shape == "panel") == is_panel]
        assignment = assign_points_to_faces(part_centers, [parent.box for parent in group])
        for part_index, parent_index in assignment.items():
            parent_by_part[parts[part_index]] = group[parent_index]
    return {part: parent_by_part[part] for part in parts if part in parent_by_part}


def assign_points_to_faces(
    points: Sequence[ArrayLike], faces: Sequence[OrientedBox]
) -> dict[int, int]:
    """Map the index of each of `points` that lies on one of `faces` to that face's index.

    A point lies on a face if it is within `MAX_STANDOFF_M` of its box and `MAX_LATERAL_OFFSET_M`
    of its outline. Of several such faces, it gets the one whose outline it is farthest inside.
    """
    candidates = defaultdict(list)
    for point_index, face_index, _ in find_nearby_pairs(points, faces, MAX_STANDOFF_M):
        axis_distances_m = faces[face_index].compute_axis_distances(np.array(points[point_index]))
        lateral_offset_m = axis_distances_m[:2].max()
        if lateral_offset_m < MAX_LATERAL_OFFSET_M:
            candidates[point_index].append((lateral_offset_m, face_index))
    return {point_index: min(candidates[point_index])[1] for point_index in sorted(candidates)}
