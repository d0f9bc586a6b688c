"""Handles, doors and fittings, from the shipped head on DINOv2-small."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from funscene.models.backbone import load_shared_backbone
from funscene.models.detector import Query
from funscene.models.head import Head, PredictionGrid
from funscene.models.hub import HEAD_WEIGHTS
from funscene.scene.detections import Detections

MAX_CANDIDATES = 3000  # Cells per grid that are passed to non-maximum suppression.


@torch.inference_mode()
def decode_detections(
    head: Head,
    features: torch.Tensor,
    pixels: torch.Tensor,
    image_wh: Sequence[int],
    min_score: float,
) -> Detections:
    """Run `head` on one image's `features`. Boxes are in pixels of an image of size `image_wh`."""
    scale = np.tile(np.divide(image_wh, (pixels.shape[3], pixels.shape[2])), 2)

    def select_candidates(grid: PredictionGrid, labels: list[str]) -> Detections:
        scores = grid.logits[0].sigmoid().flatten()
        best, index = (x.cpu().numpy() for x in scores.topk(min(MAX_CANDIDATES, len(scores))))
        cells, classes = np.divmod(index, len(labels))
        boxes = grid.boxes_xyxy[0].cpu().numpy()[cells] * scale
        return Detections.from_arrays(boxes, best, np.array(labels)[classes])[best > min_score]

    parts, objects = head(features, pixels)
    detections = Detections.concatenate(
        [select_candidates(parts, head.parts), select_candidates(objects, head.objects)]
    )
    return detections.clip_boxes(*image_wh).apply_nms()


class HeadDetector:
    """A closed-vocabulary `Detector` from the shared backbone and the head in `weights`."""

    def __init__(
        self,
        models_directory: Path | None = None,
        weights: Path = HEAD_WEIGHTS,
        min_score: float = 0.15,
    ) -> None:
        self._backbone = load_shared_backbone(models_directory)
        self._head = Head.load(weights).to(self._backbone.device)
        self._min_score = min_score

    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        features, pixels = self._backbone.extract_image_features(image_rgb)
        return decode_detections(
            self._head, features, pixels, image_rgb.shape[1::-1], self._min_score
        )
