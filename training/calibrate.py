"""Fit Platt scaling on validation photos, so that a score is the probability of a correct box.

python -m training.calibrate WEIGHTS OUTPUT.safetensors --datasets DIRECTORY...
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from training.dataset import add_dataset_arguments, read_split
from training.inference import TorchDetector
from training.metrics import Matches, match_detections
from training.weights import load_network, save_network

MIN_IOU = 0.25
MIN_RAW_SCORE = 0.1
OFFSET_PENALTY = 1.0  # keeps a category with few examples near the others of its group
SHARED_PENALTY = 0.01  # keeps the fit finite when the detections are separable


def fit_platt_scaling(matches: dict[str, Matches]) -> dict[str, tuple[float, float]]:
    """Return (slope, intercept) for each category, with one slope shared by all of them."""
    logits = logit(np.concatenate([x.scores for x in matches.values()]).clip(1e-6, 1 - 1e-6))
    signs = 2 * np.concatenate([x.is_correct for x in matches.values()]) - 1
    category_ids = np.repeat(np.arange(len(matches)), [len(x.scores) for x in matches.values()])

    def compute_loss(parameters: np.ndarray) -> float:
        slope, intercept, offsets = parameters[0], parameters[1], parameters[2:]
        margins = signs * (slope * logits + intercept + offsets[category_ids])
        penalty = OFFSET_PENALTY * offsets @ offsets
        penalty += SHARED_PENALTY * ((slope - 1) ** 2 + intercept**2)
        return float(np.logaddexp(0, -margins).sum() + penalty)

    slope, intercept, *offsets = minimize(compute_loss, np.r_[1.0, np.zeros(1 + len(matches))]).x
    return {
        name: (float(slope), float(intercept + offset))
        for name, offset in zip(matches, offsets, strict=True)
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("output", type=Path)
    add_dataset_arguments(parser)
    arguments = parser.parse_args(argv)
    photos, network = read_split(arguments, "validation"), load_network(arguments.weights)
    network.calibration = {}
    detector = TorchDetector(network)
    detections = [detector.detect_boxes(photo.read_rgb(), MIN_RAW_SCORE) for photo in photos]
    for names in network.config.groups.values():
        matches = {name: match_detections(photos, detections, name, MIN_IOU) for name in names}
        network.calibration |= fit_platt_scaling(matches)
    save_network(network, arguments.output)


if __name__ == "__main__":
    main()
