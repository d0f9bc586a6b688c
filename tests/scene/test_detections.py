"""Box overlap and non-maximum suppression."""

import numpy as np
import pytest

from funscene.scene.detections import Detections, compute_box_iou


def test_nms_accepts_empty_detections():
    assert len(Detections.from_arrays().apply_nms()) == 0


def test_nms_suppresses_overlapping_and_contained_boxes_per_label():
    boxes = [[0, 0, 100, 20], [2, 0, 100, 20], [30, 5, 60, 15], [0, 0, 100, 20], [0, 30, 100, 50]]
    labels = ["handle", "handle", "handle", "drawer", "handle"]
    retained = Detections.from_arrays(boxes, [0.9, 0.8, 0.7, 0.6, 0.5], labels).apply_nms()
    assert retained.scores.tolist() == [0.9, 0.6, 0.5]


def test_box_iou_matches_known_value():
    iou = compute_box_iou(np.array([[0, 0, 2, 2]]), np.array([[1, 1, 3, 3]]))
    assert iou == pytest.approx(1 / 7)
