"""Few-shot detection from user-marked exemplars, on the local detector's dense features."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from funscene.models.detector import FeatureExtractor, Query
from funscene.scene.detections import Detections

AUGMENTATION_SCALES = (0.7, 1.0, 1.4)  # Simulates larger and smaller camera distances.
SHRINKAGE = 0.5  # Regularizes the covariance, which one image estimates poorly.
BORDER_WEIGHT = 2.0
MIN_RESPONSE = 0.4  # The response is 1 on the exemplar, and 0 on its background.
# Fractions of a peak's response: below them, two instances are separate, and an instance ends.
PEAK_SEPARATION_FRACTION = 0.8
BLOB_EXTENT_FRACTION = 0.55
MAX_PEAKS = 100
UPSAMPLING = 4


@dataclass(frozen=True)
class Exemplar:
    """A labeled (4,) pixel box in an (H, W, 3) image."""

    label: str
    image_rgb: np.ndarray
    box_xyxy: np.ndarray


class ExemplarDetector:
    """A `Detector` that fits a linear discriminant (LDA) of each label against its background."""

    def __init__(self, exemplars: Sequence[Exemplar], feature_extractor: FeatureExtractor) -> None:
        self._extract_features = feature_extractor.extract_features
        labels = dict.fromkeys(exemplar.label for exemplar in exemplars)
        self._weights = {
            label: self._fit_discriminant(
                [exemplar for exemplar in exemplars if exemplar.label == label]
            )
            for label in labels
        }

    def _fit_discriminant(self, exemplars: Sequence[Exemplar]) -> tuple[np.ndarray, float]:
        center_features, border_features, background_features = [], [], []
        for exemplar in exemplars:
            size = np.array(exemplar.image_rgb.shape[1::-1])
            corners = exemplar.box_xyxy.reshape(2, 2)
            for zoom in AUGMENTATION_SCALES:
                shift = corners.mean(0) * (1 - zoom)
                warp = np.c_[np.eye(2) * zoom, shift]
                image = cv2.warpAffine(
                    exemplar.image_rgb, warp, size.tolist(), borderMode=cv2.BORDER_REPLICATE
                )
                features = self._extract_features(image)
                low, high = (corners * zoom + shift) / size * features.shape[1::-1]
                cells = np.stack(np.meshgrid(*map(np.arange, features.shape[1::-1])), -1) + 0.5
                # 1 at the box's edge. A box smaller than a patch still needs a center.
                distances = (
                    np.abs((cells - (low + high) / 2) / ((high - low) / 2).clip(0.7))
                    .max(-1)
                    .ravel()
                )
                flat = features.reshape(len(distances), -1)
                center_features.append(np.average(flat, 0, np.exp(-2 * distances**2)))
                border_features.append(np.average(flat, 0, np.exp(-8 * (distances - 1.1) ** 2)))
                background_features.append(flat[distances > min(1.2, np.median(distances))])
        background = np.concatenate(background_features)
        covariance = np.cov(background.T)
        covariance += SHRINKAGE * np.trace(covariance) / len(covariance) * np.eye(len(covariance))
        contrast = np.mean(center_features, 0) - background.mean(0)
        # Weighting the center over the border separates adjacent instances.
        sharpening = BORDER_WEIGHT * (np.mean(center_features, 0) - np.mean(border_features, 0))
        direction = np.linalg.solve(covariance, contrast + sharpening)
        direction /= direction @ contrast
        return direction.astype(np.float32), float(direction @ background.mean(0))

    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        """Return the instances of each label in the (H, W, 3) uint8 `image_rgb`."""
        features = self._extract_features(image_rgb)
        scale = np.divide(image_rgb.shape[1::-1], features.shape[1::-1]) / UPSAMPLING
        boxes, scores, labels = [], [], []
        for label, (direction, offset) in self._weights.items():
            coarse = features @ direction - offset
            response = cv2.resize(
                coarse, None, fx=UPSAMPLING, fy=UPSAMPLING, interpolation=cv2.INTER_CUBIC
            )
            for box, peak in _find_blobs(response):
                boxes.append(box * np.tile(scale, 2))
                scores.append(min(0.95, peak))
                labels.append(label)
        return Detections.from_arrays(boxes, scores, labels)


def _find_blobs(response: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return the box and peak response of each instance: each well-separated local maximum."""
    local_maxima = np.argwhere(
        (response == ndimage.maximum_filter(response, 5)) & (response > MIN_RESPONSE)
    )
    peaks: list[tuple[int, int]] = []
    for y, x in local_maxima[np.argsort(-response[tuple(local_maxima.T)])[:MAX_PEAKS]]:
        regions, _ = ndimage.label(response > PEAK_SEPARATION_FRACTION * response[y, x])
        if all(regions[higher] != regions[y, x] for higher in peaks):
            peaks.append((y, x))
    blobs = []
    for index, peak in enumerate(peaks):
        regions, _ = ndimage.label(response > BLOB_EXTENT_FRACTION * response[peak])
        cells = np.argwhere(regions == regions[peak])
        blob_cells = cells[np.linalg.norm(cells[:, None] - peaks, axis=2).argmin(1) == index, ::-1]
        blobs.append((np.r_[blob_cells.min(0), blob_cells.max(0) + 1], float(response[peak])))
    return blobs
