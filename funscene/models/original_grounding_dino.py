"""GroundingDINO from the `groundingdino-py` package, for its `.pth` checkpoints."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from funscene.models.detector import Query
from funscene.models.hub import locate_model
from funscene.models.phrases import build_prompts, compute_phrase_scores, decode_phrase_detections
from funscene.models.runtime import normalize_images, read_checkpoint, select_device
from funscene.models.text_encoder import BERT
from funscene.scene.detections import Detections
from funscene.scene.errors import ModelError

# The input resolution that the model was trained at.
MAX_SHORT_SIDE_PX = 800
MAX_LONG_SIDE_PX = 1333
CONFIGS_BY_BACKBONE_WIDTH = {96: "GroundingDINO_SwinT_OGC.py", 128: "GroundingDINO_SwinB_cfg.py"}


def build_network(config_name: str, models_directory: Path | None) -> Any:
    """Return the network of the packaged `config_name`, with BERT from `models_directory`.

    No detector weights are loaded. With None, BERT comes from the Hugging Face Hub.
    """
    from groundingdino.models import build_model
    from groundingdino.util.slconfig import SLConfig

    config = SLConfig.fromfile(str(files("groundingdino.config") / config_name))
    config.text_encoder_type = str(locate_model(BERT, models_directory))
    # Gradient checkpointing is useful only in training.
    config.use_checkpoint = False
    config.use_transformer_ckpt = False
    with redirect_stdout(sys.stderr):
        return build_model(config)


class OriginalGroundingDino:
    """An open-vocabulary `Detector` from the Swin-T or Swin-B checkpoint at `checkpoint_path`."""

    def __init__(self, checkpoint_path: Path, models_directory: Path | None = None) -> None:
        with torch.serialization.safe_globals([Namespace]):
            checkpoint = read_checkpoint(checkpoint_path)
        state_dict = {
            key.removeprefix("module."): tensor
            for key, tensor in checkpoint.get("model", checkpoint).items()
        }
        backbone_width = len(state_dict.get("backbone.0.patch_embed.proj.bias", ()))
        if backbone_width not in CONFIGS_BY_BACKBONE_WIDTH:
            raise ModelError(
                f"{checkpoint_path} is not a GroundingDINO Swin-T or Swin-B checkpoint."
            )
        self._model = build_network(CONFIGS_BY_BACKBONE_WIDTH[backbone_width], models_directory)
        if missing_keys := self._model.load_state_dict(state_dict, strict=False).missing_keys:
            raise ModelError(
                f"{checkpoint_path} lacks {len(missing_keys)} weights, such as {missing_keys[0]}."
            )
        # On a GPU the package calls a compiled kernel, which its published build omits.
        self._device = select_device() if "groundingdino._C" in sys.modules else torch.device("cpu")
        self._model.to(self._device).eval()

    @torch.inference_mode()
    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        """Return the detections of `queries` in the (H, W, 3) `image_rgb`, after NMS."""
        height, width = image_rgb.shape[:2]
        scale = min(MAX_SHORT_SIDE_PX / min(height, width), MAX_LONG_SIDE_PX / max(height, width))
        resized = cv2.resize(image_rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        pixels = normalize_images(resized[None], self._device)
        tokenizer = self._model.tokenizer
        detections = []
        for query in queries:
            for prompt in build_prompts(query, lambda text: len(tokenizer(text).input_ids)):
                output = self._model(pixels, captions=[prompt.text])
                logits = output["pred_logits"][0].cpu().numpy()
                boxes_cxcywh = output["pred_boxes"][0].cpu().numpy()
                offsets = tokenizer(prompt.text, return_offsets_mapping=True).offset_mapping
                scores = compute_phrase_scores(logits, prompt.get_token_spans(offsets))
                detections.append(
                    decode_phrase_detections(
                        prompt, scores, boxes_cxcywh, (width, height), query.min_score
                    )
                )
        return Detections.concatenate(detections).clip_boxes(width, height).apply_nms()
