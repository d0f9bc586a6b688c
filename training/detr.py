"""DETR, as a source of pseudo-labels for the categories that COCO has."""

import numpy as np
import torch
from transformers import DetrConfig, DetrForObjectDetection

from training.categories import resolve_label
from training.inference import Detector, InputGeometry, select_device

DETR_CATEGORIES = (
    "microwave", "oven", "toaster", "sink", "refrigerator", "toilet", "television", "laptop",
    "remote", "chair", "sofa", "bed", "plant",
)  # fmt: skip
PIXEL_MEAN, PIXEL_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SCORE_EXPONENT = 4  # DETR is overconfident: many detections at 0.9 are false


class DetrDetector(Detector):
    def __init__(self, name_or_directory: str) -> None:
        self.categories = list(DETR_CATEGORIES)
        self.geometry = InputGeometry(input_pixels=896 * 672, size_multiple=64)
        self._device = select_device()
        model: torch.nn.Module = DetrForObjectDetection.from_pretrained(name_or_directory)
        self._model = model.float().to(self._device).eval()
        labels = DetrConfig.from_pretrained(name_or_directory).id2label or {}
        ids = {name: index for index, label in labels.items() for name in resolve_label(label)}
        self._class_ids = [ids[name] for name in self.categories]

    @torch.inference_mode()
    def predict_candidates(self, input_rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels = torch.from_numpy(input_rgb).to(self._device) / 255
        pixels = (pixels - pixels.new_tensor(PIXEL_MEAN)) / pixels.new_tensor(PIXEL_DEVIATION)
        output = self._model(pixels.permute(2, 0, 1)[None])
        scores = output.logits[0].softmax(1)[:, self._class_ids].cpu().numpy()
        centres, sides = np.hsplit(output.pred_boxes[0].cpu().numpy(), 2)
        boxes = np.c_[centres - sides / 2, centres + sides / 2] * np.tile(input_rgb.shape[1::-1], 2)
        return scores**SCORE_EXPONENT, boxes
