"""Runs a detection network from `training/` in ONNX Runtime."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from funscene.models.detector import Query
from funscene.models.onnx_session import create_session
from funscene.scene.detections import Detections
from funscene.scene.errors import ModelError

MIN_SCORE = 0.15


class _Prediction(NamedTuple):
    """The network's output for `image_rgb`."""

    image_rgb: np.ndarray
    detections: Detections
    features: np.ndarray


class OnnxDetector:
    """A `BatchDetector` and `FeatureExtractor` with the network in `weights_path`.

    The ONNX file's metadata gives the categories and the input size. The latest batch's predictions
    are kept, so that `detect` and `extract_features` share one pass over an image.
    """

    def __init__(self, weights_path: Path) -> None:
        try:
            self._session = create_session(weights_path, allow_gpu=True)
        except Exception as error:  # ONNX Runtime raises direct subclasses of Exception.
            raise ModelError(f"Cannot load {weights_path} as an ONNX model: {error}") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        try:
            self._categories = np.array(json.loads(metadata["categories"]))
            self._input_pixel_count = float(metadata["input_pixels"])
            self._max_upscale = float(metadata["max_upscale"])
            self._size_multiple = int(metadata["size_multiple"])
        except (KeyError, ValueError) as error:
            raise ModelError(
                f"{weights_path} has missing or invalid metadata ({error}). "
                "Write the file with: python -m training.export"
            ) from error
        self._predictions: list[_Prediction] = []

    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        """Return the detections in the (H, W, 3) uint8 `image_rgb`. `queries` are ignored."""
        return self._get_prediction(image_rgb).detections

    def extract_features(self, image_rgb: np.ndarray) -> np.ndarray:
        """Return a (rows, columns, channels) feature map that spans the (H, W, 3) `image_rgb`."""
        return self._get_prediction(image_rgb).features

    def prefetch_batch(self, images_rgb: Sequence[np.ndarray]) -> None:
        """Run the network on `images_rgb`, with one call for each input size."""
        self._predictions = self._predict(images_rgb)

    def _get_prediction(self, image_rgb: np.ndarray) -> _Prediction:
        for prediction in self._predictions:
            if np.array_equal(prediction.image_rgb, image_rgb):
                return prediction
        self._predictions = predictions = self._predict([image_rgb])
        return predictions[0]

    def _predict(self, images_rgb: Sequence[np.ndarray]) -> list[_Prediction]:
        images_by_input_size = defaultdict(list)
        for image_rgb in images_rgb:
            images_by_input_size[self._compute_input_size(image_rgb)].append(image_rgb)
        predictions = []
        for size_wh, images in images_by_input_size.items():
            batch = np.stack([_resize_image(image, size_wh) for image in images])
            outputs = self._session.run(["scores", "boxes", "features"], {"images": batch})
            for image, scores, boxes_xyxy, features in zip(images, *outputs, strict=True):
                scale = np.tile(np.divide(image.shape[1::-1], size_wh), 2)
                cells, columns = np.nonzero(scores > MIN_SCORE)
                candidates = Detections.from_arrays(
                    boxes_xyxy[cells] * scale, scores[cells, columns], self._categories[columns]
                )
                detections = candidates.clip_boxes(*image.shape[1::-1]).apply_nms()
                predictions.append(_Prediction(image.copy(), detections, features))
        return predictions

    def _compute_input_size(self, image_rgb: np.ndarray) -> tuple[int, int]:
        """Return the width and height, in pixels, at which the network sees `image_rgb`."""
        height, width = image_rgb.shape[:2]
        scale = min((self._input_pixel_count / (width * height)) ** 0.5, self._max_upscale)
        input_width, input_height = (
            max(2, round(side * scale / self._size_multiple)) * self._size_multiple
            for side in (width, height)
        )
        return input_width, input_height


@lru_cache(maxsize=1)
def load_shared_detector(weights_path: Path, weights_hash: str) -> OnnxDetector:
    """Return the process-wide detector for `weights_path`. A new `weights_hash` reloads it."""
    return OnnxDetector(weights_path)


def _resize_image(image_rgb: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    is_downscaled = size_wh[0] < image_rgb.shape[1]
    return cv2.resize(
        image_rgb, size_wh, interpolation=cv2.INTER_AREA if is_downscaled else cv2.INTER_CUBIC
    )
