"""2D detections of one image, box overlap measures and non-maximum suppression (NMS)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_VOTING_IOU = 0.55  # between a retained box and a box that contributes to its coordinates


@dataclass(frozen=True)
class Detections:
    """N detections as parallel arrays.

    Box coordinates are pixel edges: the first pixel spans 0 to 1.
    """

    boxes_xyxy: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,), in [0, 1]
    labels: np.ndarray  # (N,) of str

    @classmethod
    def from_arrays(cls, boxes_xyxy: object = (), scores: object = (), labels: object = ()) -> Self:
        """Convert array-likes of shapes (N, 4), (N,) and (N,). The default is N = 0."""
        return cls(
            np.asarray(boxes_xyxy, float).reshape(-1, 4),
            np.asarray(scores, float),
            np.asarray(labels, str),
        )

    @classmethod
    def concatenate(cls, groups: Sequence[Self]) -> Self:
        """Return the detections of all `groups`, in order."""
        return cls.from_arrays(
            [box for group in groups for box in group.boxes_xyxy],
            [score for group in groups for score in group.scores],
            [label for group in groups for label in group.labels],
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: np.ndarray | list[int]) -> Self:
        return type(self)(
            self.boxes_xyxy[selection], self.scores[selection], self.labels[selection]
        )

    def clip_boxes(self, width: int, height: int) -> Self:
        """Clip the boxes to an image of `width` x `height` pixels, and drop those of zero area."""
        boxes = self.boxes_xyxy.clip(0, [width, height, width, height])
        return type(self)(boxes, self.scores, self.labels)[compute_box_areas(boxes) > 0]

    def apply_nms(self, max_iou: float = 0.4, max_containment: float = 0.8) -> Self:
        """Apply greedy non-maximum suppression with box voting. The result is sorted by score.

        A box is suppressed by a higher-scoring one if their IoU exceeds `max_iou`, or if more than
        `max_containment` of the smaller one lies inside the larger. Suppression is per label, so
        that a drawer does not suppress its handle. Each retained box is replaced by the mean of
        the boxes that nearly coincide with it, weighted by their squared scores.
        """
        voted_boxes, retained_indices = [], []
        remaining_indices = np.argsort(-self.scores, kind="stable")
        while len(remaining_indices):
            best_index = remaining_indices[0]
            best_box = self.boxes_xyxy[[best_index]]
            candidates = self[remaining_indices]
            has_same_label = candidates.labels == self.labels[best_index]
            iou = compute_box_iou(best_box, candidates.boxes_xyxy)[0]
            containment = compute_box_containment(best_box, candidates.boxes_xyxy)[0]
            weights = has_same_label * (iou > MIN_VOTING_IOU) * candidates.scores**2
            weights[0] += 1e-9  # keeps the sum positive for a box of zero score or area
            voted_boxes.append(np.average(candidates.boxes_xyxy, axis=0, weights=weights))
            retained_indices.append(best_index)
            is_suppressed = has_same_label & ((iou > max_iou) | (containment > max_containment))
            remaining_indices = remaining_indices[1:][~is_suppressed[1:]]
        return self.from_arrays(
            voted_boxes, self.scores[retained_indices], self.labels[retained_indices]
        )


def compute_box_areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return the areas (...,) of `boxes_xyxy` (..., 4); 0 for a box with a negative side."""
    return (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).clip(0).prod(-1)


def compute_intersection_areas(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the pairwise intersection areas (A, B) of `a_xyxy` (A, 4) and `b_xyxy` (B, 4)."""
    top_left = np.maximum(a_xyxy[:, None, :2], b_xyxy[None, :, :2])
    bottom_right = np.minimum(a_xyxy[:, None, 2:], b_xyxy[None, :, 2:])
    return (bottom_right - top_left).clip(0).prod(-1)


def compute_box_iou(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the pairwise intersection over union (A, B) of `a_xyxy` (A, 4) and `b_xyxy` (B, 4)."""
    intersections = compute_intersection_areas(a_xyxy, b_xyxy)
    unions = compute_box_areas(a_xyxy)[:, None] + compute_box_areas(b_xyxy) - intersections
    return intersections / unions.clip(1e-12)


def compute_box_containment(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the pairwise intersection over the smaller area (A, B) of (A, 4) and (B, 4) boxes."""
    smaller_areas = np.minimum(compute_box_areas(a_xyxy)[:, None], compute_box_areas(b_xyxy))
    return compute_intersection_areas(a_xyxy, b_xyxy) / smaller_areas.clip(1e-12)
