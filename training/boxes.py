"""Box overlap and non-maximum suppression, equivalent to those of a build."""

from dataclasses import dataclass

import numpy as np

MAX_IOU = 0.4
MAX_CONTAINMENT = 0.8
MIN_VOTING_IOU = 0.55


@dataclass(frozen=True)
class ScoredBoxes:
    """The detections of one category in one image."""

    boxes_xyxy: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,)


Detections = dict[str, ScoredBoxes]  # by category


def compute_overlaps(box_xyxy: np.ndarray, others_xyxy: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the IoU, and the intersection over the smaller area, with each of `others_xyxy`."""
    low = np.maximum(box_xyxy[:2], others_xyxy[:, :2])
    high = np.minimum(box_xyxy[2:], others_xyxy[:, 2:])
    intersections = (high - low).clip(0).prod(1)
    area = (box_xyxy[2:] - box_xyxy[:2]).prod()
    other_areas = (others_xyxy[:, 2:] - others_xyxy[:, :2]).prod(1)
    return (
        intersections / (area + other_areas - intersections).clip(1e-9),
        intersections / np.minimum(area, other_areas).clip(1e-9),
    )


def apply_nms(candidates: ScoredBoxes, max_count: int = 100) -> ScoredBoxes:
    """Return one box per instance, by descending score, refined by box voting."""
    order = np.argsort(-candidates.scores, kind="stable")
    boxes, scores = candidates.boxes_xyxy[order], candidates.scores[order]
    kept_boxes: list[np.ndarray] = []
    kept_scores = []
    while len(boxes) and len(kept_boxes) < max_count:
        ious, containments = compute_overlaps(boxes[0], boxes)
        votes = (ious > MIN_VOTING_IOU) * scores**2
        votes[0] += 1e-9
        kept_boxes.append(votes @ boxes / votes.sum())
        kept_scores.append(scores[0])
        is_distinct = (ious <= MAX_IOU) & (containments <= MAX_CONTAINMENT)
        is_distinct[0] = False
        boxes, scores = boxes[is_distinct], scores[is_distinct]
    return ScoredBoxes(np.reshape(kept_boxes, (-1, 4)), np.array(kept_scores))
