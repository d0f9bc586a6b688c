"""Detection of the COCO appliance classes with DETR."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.utils.fusion import fuse_conv_bn_weights

from funscene.models.detector import Query
from funscene.models.runtime import (
    cast_weights_to_half_precision,
    create_autocast_context,
    load_pretrained,
    normalize_images,
    select_device,
)
from funscene.scene.detections import Detections

LABELS = {"tv": "television"} | {
    name: name
    for name in (
        "microwave", "oven", "toaster", "sink", "refrigerator", "toilet", "laptop", "remote"
    )
}  # fmt: skip
INPUT_PIXELS = 640 * 480
MIN_PROBABILITY = 0.5


@torch.no_grad()
def _fold_batch_norms(model: torch.nn.Module) -> None:
    """Fuse each frozen batch norm into the preceding convolution, for speed."""
    for parent in list(model.modules()):
        for (_, layer), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, torch.nn.Conv2d) and hasattr(norm, "running_var"):
                statistics: Any = norm.state_dict()
                layer.weight, layer.bias = fuse_conv_bn_weights(
                    layer.weight,
                    layer.bias,
                    statistics["running_mean"],
                    statistics["running_var"],
                    1e-5,
                    statistics["weight"],
                    statistics["bias"],
                )
                setattr(parent, name, torch.nn.Identity())


class DetrDetector:
    """A closed-vocabulary `Detector` from the DETR model in `model_directory`."""

    def __init__(self, model_directory: Path) -> None:
        from transformers import DetrForObjectDetection

        self._device = select_device()
        self._model = load_pretrained(DetrForObjectDetection, model_directory)
        _fold_batch_norms(self._model)
        cast_weights_to_half_precision(self._model, self._device)

    @torch.inference_mode()
    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        height, width = image_rgb.shape[:2]
        scale = (INPUT_PIXELS / (width * height)) ** 0.5
        resized = cv2.resize(image_rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        with create_autocast_context(self._device):
            output = self._model(normalize_images(resized[None], self._device))
        probabilities, classes = output.logits[0].float().softmax(-1)[:, :-1].cpu().max(-1)
        labels = [LABELS.get(self._model.config.id2label[int(n)], "") for n in classes]
        centers, sizes = np.hsplit(output.pred_boxes[0].float().cpu().numpy(), 2)
        boxes = np.c_[centers - sizes / 2, centers + sizes / 2] * [width, height, width, height]
        # DETR scores many false positives at 0.9. This calibrates it to the head's scores.
        detections = Detections.from_arrays(boxes, 0.6 * probabilities.numpy() ** 6, labels)
        is_selected = (detections.labels != "") & (probabilities.numpy() > MIN_PROBABILITY)
        return detections[is_selected].clip_boxes(width, height).apply_nms()
