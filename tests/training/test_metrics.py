from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit

from training.boxes import ScoredBoxes
from training.calibrate import fit_platt_scaling
from training.dataset import Annotation, Photo
from training.metrics import Matches, compute_average_precision, match_detections
from training.pseudo_label import fuse_views

FIRST, SECOND, IGNORED = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)


def test_average_precision_counts_duplicates_but_not_ignored_boxes() -> None:
    annotations = [Annotation("outlet", box, box == IGNORED) for box in (FIRST, SECOND, IGNORED)]
    photo = Photo(Path("a.png"), "a.png", "rooms", "a", False, {"outlet"}, annotations)
    boxes = ScoredBoxes(np.array([IGNORED, FIRST, FIRST, SECOND]), np.array([0.9, 0.8, 0.7, 0.6]))

    matches = match_detections([photo], [{"outlet": boxes}], "outlet", 0.5)

    assert compute_average_precision(matches) == pytest.approx((1 + 2 / 3) / 2)


def test_platt_scaling_recovers_known_parameters() -> None:
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.1, 0.9, 20000)
    is_correct = rng.random(len(scores)) < expit(3 * logit(scores) + 1)

    parameters = fit_platt_scaling({"handle": Matches(scores, is_correct, len(scores))})

    assert parameters["handle"] == pytest.approx((3, 1), abs=0.15)


def test_detection_in_one_of_three_views_has_a_third_of_its_score() -> None:
    both = ScoredBoxes(np.array([FIRST, SECOND]), np.array([0.95, 0.9]))
    first_only = ScoredBoxes(np.array([FIRST]), np.array([0.95]))

    assert fuse_views([both, first_only, first_only]).scores == pytest.approx([0.95, 0.3])
