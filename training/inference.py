"""Runs a torch network or an exported ONNX model on one image."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from training.boxes import Detections, ScoredBoxes, apply_nms
from training.network import DetectionNetwork
from training.weights import load_network

MAX_CANDIDATES_PER_CATEGORY = 1500
# Excludes cuDNN, which builds a plan for each new input shape.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class InputGeometry:
    input_pixels: int = 800 * 608
    max_upscale: float = 2.5
    size_multiple: int = 32

    def resize_image(self, image_rgb: np.ndarray) -> np.ndarray:
        """Scale `image_rgb` to about `input_pixels`, with sides that `size_multiple` divides."""
        height, width = image_rgb.shape[:2]
        scale = min((self.input_pixels / (width * height)) ** 0.5, self.max_upscale)
        multiple = self.size_multiple
        size = [max(2, round(side * scale / multiple)) * multiple for side in (width, height)]
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        return cv2.resize(image_rgb, size, interpolation=interpolation)


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


class CalibratedNetwork(nn.Module):
    """Concatenates a network's grids and applies its calibration. This is the exported graph."""

    platt_parameters: Tensor

    def __init__(self, network: DetectionNetwork) -> None:
        super().__init__()
        self.network = network
        rows = [network.calibration.get(name, (1.0, 0.0)) for name in network.config.categories]
        self.register_buffer("platt_parameters", torch.tensor(rows))

    def forward(self, images_rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return scores (B, N, categories), boxes (B, N, 4) and features (B, H/16, W/16, C)."""
        output = self.network(images_rgb)
        scores, start = [], 0
        for grid in output.grids:
            stop = start + grid.logits.shape[1]
            slopes, intercepts = self.platt_parameters[start:stop].unbind(1)
            probabilities = (grid.logits.flatten(2).transpose(1, 2) * slopes + intercepts).sigmoid()
            scores.append(functional.pad(probabilities, (start, len(self.platt_parameters) - stop)))
            start = stop
        boxes = torch.cat([grid.boxes_xyxy.flatten(2).transpose(1, 2) for grid in output.grids], 1)
        return torch.cat(scores, 1), boxes, output.features.permute(0, 2, 3, 1)


class Detector(ABC):
    categories: list[str]
    geometry: InputGeometry

    @abstractmethod
    def predict_candidates(self, input_rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, categories) scores and (N, 4) boxes in the pixels of `input_rgb`."""

    def detect_boxes(
        self, image_rgb: np.ndarray, min_score: float, geometry: InputGeometry | None = None
    ) -> Detections:
        """Return each category's detections, in the pixels of `image_rgb`."""
        input_rgb = (geometry or self.geometry).resize_image(image_rgb)
        scores, boxes = self.predict_candidates(input_rgb)
        image_size, input_size = (np.tile(x.shape[1::-1], 2) for x in (image_rgb, input_rgb))
        detections = {}
        for name, column in zip(self.categories, scores.T, strict=True):
            indices = np.flatnonzero(column > min_score)
            indices = indices[np.argsort(-column[indices])[:MAX_CANDIDATES_PER_CATEGORY]]
            scaled_boxes = (boxes[indices] / input_size).clip(0, 1) * image_size
            detections[name] = apply_nms(ScoredBoxes(scaled_boxes, column[indices]))
        return detections


class TorchDetector(Detector):
    def __init__(self, network: DetectionNetwork) -> None:
        self.categories, self.geometry = network.config.categories, InputGeometry()
        self._device = select_device()
        self._network = CalibratedNetwork(network).to(self._device).eval()

    @torch.inference_mode()
    def predict_candidates(self, input_rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with enable_mixed_precision(self._device), sdpa_kernel(ATTENTION_BACKENDS):
            scores, boxes, _ = self._network(torch.from_numpy(input_rgb)[None].to(self._device))
        return scores[0].cpu().numpy(), boxes[0].cpu().numpy()


class OnnxDetector(Detector):
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.categories = json.loads(metadata["categories"])
        self.geometry = InputGeometry(
            *(json.loads(metadata[x.name]) for x in fields(InputGeometry))
        )

    def predict_candidates(self, input_rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, boxes = self._session.run(["scores", "boxes"], {"images": input_rgb[None]})
        return scores[0], boxes[0]


def load_detector(path: Path) -> Detector:
    return OnnxDetector(path) if path.suffix == ".onnx" else TorchDetector(load_network(path))
