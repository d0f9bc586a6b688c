"""Matches detections to labels, and computes average precision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from training.boxes import Detections, compute_overlaps
from training.dataset import Photo


class Matches(NamedTuple):
    scores: np.ndarray  # descending
    is_correct: np.ndarray
    instance_count: int


def match_detections(
    photos: Sequence[Photo], detections: Sequence[Detections], category: str, min_iou: float
) -> Matches:
    """Greedily match `category` on the photos that are labelled for it.

    An unmatched detection that overlaps an ignored box by `min_iou` is not counted.
    """
    outcomes, instance_count = [], 0
    for photo, photo_detections in zip(photos, detections, strict=True):
        if category not in photo.labelled_categories:
            continue
        instances, ignored = photo.get_boxes(category), photo.get_boxes(category, is_ignored=True)
        instance_count += len(instances)
        is_unmatched = np.ones(len(instances), bool)
        candidates = photo_detections[category]
        for index in np.argsort(-candidates.scores):
            box = candidates.boxes_xyxy[index]
            ious = compute_overlaps(box, instances)[0] * is_unmatched
            if is_correct := ious.max(initial=0) >= min_iou:
                is_unmatched[ious.argmax()] = False
            if is_correct or compute_overlaps(box, ignored)[0].max(initial=0) < min_iou:
                outcomes.append((candidates.scores[index], is_correct))
    scores, flags = np.reshape(sorted(outcomes, key=lambda outcome: -outcome[0]), (-1, 2)).T
    return Matches(scores, flags.astype(bool), instance_count)


def compute_average_precision(matches: Matches) -> float:
    """Return the area under the interpolated precision-recall curve, over all recall points."""
    precision = matches.is_correct.cumsum() / np.arange(1, len(matches.scores) + 1)
    interpolated = np.maximum.accumulate(precision[::-1])[::-1]
    return float(interpolated[matches.is_correct].sum() / max(matches.instance_count, 1))
