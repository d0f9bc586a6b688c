"""Print each category's average precision, at the resolution that a build uses.

python -m training.evaluate MODEL --datasets DIRECTORY... [--split validation|test|all]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from training.boxes import Detections
from training.dataset import Photo, add_dataset_arguments, read_split
from training.inference import load_detector
from training.metrics import compute_average_precision, match_detections

MIN_SCORE = 0.003
IOU_THRESHOLDS = (0.25, 0.5)


def format_report(photos: Sequence[Photo], detections: Sequence[Detections]) -> str:
    """Return a Markdown table of the categories that have instances in `photos`."""
    lines = [f"{len(photos)} photos", "", "| Category | Boxes | AP25 | AP50 |", "|---|---|---|---|"]
    rows = []
    for category in detections[0]:
        matches = [match_detections(photos, detections, category, iou) for iou in IOU_THRESHOLDS]
        if count := matches[0].instance_count:
            rows.append([compute_average_precision(x) for x in matches])
            lines.append(f"| {category} | {count} | {rows[-1][0]:.3f} | {rows[-1][1]:.3f} |")
    if rows:
        mean_ap25, mean_ap50 = np.mean(rows, 0)
        lines.append(f"| mean | | {mean_ap25:.3f} | {mean_ap50:.3f} |")
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file, or weights from training.train")
    add_dataset_arguments(parser)
    parser.add_argument("--split", choices=["validation", "test", "all"], default="validation")
    arguments = parser.parse_args(argv)
    splits = ["train", "validation", "test"] if arguments.split == "all" else [arguments.split]
    photos, detector = read_split(arguments, *splits), load_detector(arguments.model)
    print(format_report(photos, [detector.detect_boxes(x.read_rgb(), MIN_SCORE) for x in photos]))


if __name__ == "__main__":
    main()
