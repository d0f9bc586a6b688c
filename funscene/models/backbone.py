"""Patch features from frozen DINOv2-small."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.functional import layer_norm

from funscene.models.hub import DINOV2, VISION_FILES, locate_model_files
from funscene.models.runtime import (
    cast_weights_to_half_precision,
    create_autocast_context,
    load_pretrained,
    normalize_images,
    select_device,
)

PATCH_SIZE_PX = 14
FEATURE_LAYERS = (4, 8, 12)  # Early layers localize edges; late layers encode the class.
FEATURE_CHANNELS = 384 * len(FEATURE_LAYERS)
FEATURE_LIMIT = 7.9  # Clips outlier channels, as they were when the head was trained.
INPUT_PIXELS = 854 * 644  # VGA enlarged by a third. Inference time is superlinear in this.
MAX_ENLARGEMENT = 2.0  # More upsampling gives blur that the training data did not contain.
QUERY_TILE = 512  # Rows of the attention matrix that fit in a CPU cache.


def resize_for_network(image_rgb: np.ndarray) -> np.ndarray:
    """Resize (H, W, 3) `image_rgb` to about INPUT_PIXELS, in multiples of PATCH_SIZE_PX."""
    height, width = image_rgb.shape[:2]
    scale = min((INPUT_PIXELS / (width * height)) ** 0.5, MAX_ENLARGEMENT)
    size = [max(1, round(side * scale / PATCH_SIZE_PX)) * PATCH_SIZE_PX for side in (width, height)]
    return cv2.resize(
        image_rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )


def _compute_tiled_attention(
    _module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: Any,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Attention as plain matrix products: torch's fused CPU kernel gains nothing from bfloat16."""
    heads = zip(
        (query * scaling).flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True
    )
    tiles = [(q @ k.T).softmax(-1) @ v for rows, k, v in heads for q in rows.split(QUERY_TILE)]
    return torch.cat(tiles).view(query.shape).transpose(1, 2), None


class Backbone:
    """The frozen DINOv2 feature extractor, from `models_directory` or from the Hub."""

    def __init__(self, models_directory: Path | None = None) -> None:
        model_directory = locate_model_files(DINOV2, VISION_FILES, models_directory)
        from transformers import AttentionInterface, Dinov2Model

        self.device = select_device()
        self._cached_result: tuple[np.ndarray, torch.Tensor, torch.Tensor] | None = None
        with create_autocast_context(self.device):
            tiled = torch.is_autocast_enabled("cpu")
        AttentionInterface.register("funscene_tiled", _compute_tiled_attention)
        self._model = load_pretrained(
            Dinov2Model, model_directory, attn_implementation="funscene_tiled" if tiled else "sdpa"
        )
        cast_weights_to_half_precision(self._model.encoder, self.device)

    def extract_image_features(self, image_rgb: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Return features and network input. The last result is cached for other detectors."""
        cached_result = self._cached_result
        if cached_result is None or not np.array_equal(cached_result[0], image_rgb):
            pixels = normalize_images(resize_for_network(image_rgb)[None], self.device)
            cached_result = self._cached_result = image_rgb.copy(), self(pixels), pixels
        return cached_result[1:]

    def extract_features(self, image_rgb: np.ndarray) -> np.ndarray:
        """Return the (rows, columns, channels) patch features of the (H, W, 3) `image_rgb`."""
        features, _ = self.extract_image_features(image_rgb)
        return features[0].permute(1, 2, 0).cpu().numpy()

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map (B, 3, H, W) to (B, FEATURE_CHANNELS, H / PATCH_SIZE_PX, W / PATCH_SIZE_PX)."""
        with create_autocast_context(self.device):
            hidden = self._model(pixels, output_hidden_states=True).hidden_states
        layers = [
            layer_norm(hidden[n][:, 1:].float(), hidden[n].shape[-1:]) for n in FEATURE_LAYERS
        ]
        tokens = torch.cat(layers, -1).clamp_(-FEATURE_LIMIT, FEATURE_LIMIT)
        rows, columns = pixels.shape[2] // PATCH_SIZE_PX, pixels.shape[3] // PATCH_SIZE_PX
        return tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)


@lru_cache(maxsize=1)
def load_shared_backbone(models_directory: Path | None) -> Backbone:
    """Return the one `Backbone` that all detectors of this process share."""
    return Backbone(models_directory)
