"""Injects two detector faults into a build, to test whether a policy corrects them.

A false positive is reported at the point `--ghost` in every frame that shows it. A real handle at
the point `--withhold` is removed from every uncropped frame, so that only re-detection finds it.

python -m benchmarks.planted_faults CAPTURE SCENE --ghost X Y Z --withhold X Y Z [--llm ...]
"""

import argparse
from typing import Any
from unittest.mock import patch

import numpy as np

import funscene
from funscene.perception.inference import run_detector
from funscene.scene.detections import Detections
from funscene.scene.frame import Frame

FALSE_POSITIVE_LABEL = "light switch"
FALSE_POSITIVE_HALF_SIZE_M = np.array([0.04, 0.06])
FALSE_POSITIVE_SCORE = 0.7
MAX_DEPTH_ERROR_M = 0.1  # For the false positive's point to be visible in a frame.
WITHHOLD_RADIUS_M = 0.15
MATCH_RADIUS_M = 0.1


def inject_faults(
    detections: Detections, frame: Frame, is_cropped: bool, points: np.ndarray
) -> Detections:
    """Return `detections` with a false positive at `points[0]`, and no handle at `points[1]`.

    `points` is (2, 3), in world metres. The handle is kept if the image `is_cropped`.
    """
    (false_positive_px, handle_px), depths_m = frame.camera.project_points(points)
    px_per_m = frame.camera.focal_px / depths_m
    if not is_cropped:
        centers_px = (detections.boxes_xyxy[:, :2] + detections.boxes_xyxy[:, 2:]) / 2
        is_near = np.linalg.norm(centers_px - handle_px, axis=1) < WITHHOLD_RADIUS_M * px_per_m[1]
        detections = detections[~(is_near & np.isin(detections.labels, ["handle", "knob"]))]
    _, measured_depths_m = frame.sample_depths(points)
    if abs(depths_m[0] - measured_depths_m[0]) < MAX_DEPTH_ERROR_M:
        half_size_px = FALSE_POSITIVE_HALF_SIZE_M * px_per_m[0]
        box_xyxy = [*(false_positive_px - half_size_px), *(false_positive_px + half_size_px)]
        false_positive = Detections.from_arrays(
            box_xyxy, [FALSE_POSITIVE_SCORE], [FALSE_POSITIVE_LABEL]
        )
        detections = Detections.concatenate([detections, false_positive])
    return detections


def main() -> None:
    """Build the capture with both faults, and print the elements at their points."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("out")
    for option in ("--ghost", "--withhold"):
        parser.add_argument(option, type=float, nargs=3, required=True)
    for option in ("--llm", "--base-url", "--timeout"):
        parser.add_argument(option)
    settings = vars(parser.parse_args())
    points = np.array([settings.pop("ghost"), settings.pop("withhold")])

    def run_faulty_detector(detector: Any, frame: Frame, crop: Any, *arguments: Any) -> Detections:
        detections = run_detector(detector, frame, crop, *arguments)
        if not detector.detects_parts:
            return detections
        return inject_faults(detections, frame, crop is not None, points)

    with patch("funscene.perception.detection.run_detector", run_faulty_detector):
        scene = funscene.build(**settings)
    for name, point in zip(("false positive", "withheld handle"), points, strict=True):
        elements = [
            f"{node.label} {node.id}"
            for node in scene.nodes
            if node.kind == "element" and np.linalg.norm(node.center - point) < MATCH_RADIUS_M
        ]
        print(f"At the {name}: {', '.join(elements) or 'nothing'}")


if __name__ == "__main__":
    main()
