"""Merges duplicate 2D detections: non-maximum suppression that keeps the suppressed labels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from funscene.ontology.categories import (
    ANY_CATEGORY,
    Category,
    Role,
    get_category,
    match_category_names,
)
from funscene.perception.detection_prompts import get_label_role
from funscene.scene.detections import Detections, compute_box_containment, compute_box_iou

MIN_DUPLICATE_IOU = 0.5
MIN_DUPLICATE_CONTAINMENT = 0.8  # For elements only: the fraction of a box inside the kept box.


@dataclass(frozen=True)
class MergedDetection:
    """The highest-scoring box of one instance, and the best score of each label that it got."""

    box_xyxy: np.ndarray  # (4,), in pixels.
    category: Category
    label_scores: dict[str, float]


def merge_duplicate_boxes(
    detections: Detections,
    prompt_roles: Mapping[str, Role],
    exemplar_categories: Mapping[str, Category],
) -> list[MergedDetection]:
    """Merge overlapping `detections` of one category family, in descending order of score.

    `prompt_roles` gives the role of each prompted label. `exemplar_categories` gives the category
    of each label that the user annotated, and applies if the ontology does not list the label.
    """
    instances: list[MergedDetection] = []
    for index in np.argsort(-detections.scores, kind="stable"):
        box_xyxy = detections.boxes_xyxy[index]
        label = str(detections.labels[index])
        category = get_category(label, prompt_roles.get(label) or get_label_role(label))
        exemplar_category = exemplar_categories.get(label)
        if exemplar_category and match_category_names(label, exemplar_category.role) == (
            ANY_CATEGORY,
        ):
            category = exemplar_category
        duplicates = (other for other in instances if _is_duplicate(box_xyxy, category, other))
        instance = next(duplicates, None)
        if instance is None:
            instance = MergedDetection(box_xyxy, category, {})
            instances.append(instance)
        instance.label_scores.setdefault(label, float(detections.scores[index]))
    return instances


def _is_duplicate(box_xyxy: np.ndarray, category: Category, instance: MergedDetection) -> bool:
    if category.family != instance.category.family:
        return False
    boxes = box_xyxy[None], instance.box_xyxy[None]
    is_nested = (
        instance.category.role == "element"
        and compute_box_containment(*boxes)[0, 0] > MIN_DUPLICATE_CONTAINMENT
    )
    return bool(is_nested or compute_box_iou(*boxes)[0, 0] > MIN_DUPLICATE_IOU)
