"""SAM from the `segment-anything` package, for its `.pth` checkpoints."""

from pathlib import Path

import numpy as np
import torch

from funscene.models.runtime import read_checkpoint, select_device
from funscene.scene.errors import ModelError

VARIANTS_BY_ENCODER_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}


class OriginalSam:
    """A `Segmenter` from the ViT-B, ViT-L or ViT-H checkpoint at `checkpoint_path`."""

    def __init__(self, checkpoint_path: Path) -> None:
        from segment_anything import SamPredictor, sam_model_registry

        state_dict = read_checkpoint(checkpoint_path)
        encoder_width = len(state_dict.get("image_encoder.patch_embed.proj.bias", ()))
        if encoder_width not in VARIANTS_BY_ENCODER_WIDTH:
            raise ModelError(f"{checkpoint_path} is not a SAM ViT-B, ViT-L or ViT-H checkpoint.")
        model = sam_model_registry[VARIANTS_BY_ENCODER_WIDTH[encoder_width]]()
        model.load_state_dict(state_dict)
        self._predictor = SamPredictor(model.to(select_device()).eval())

    @torch.inference_mode()
    def segment(self, image_rgb: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Return (N, H, W) boolean masks for the (N, 4) pixel boxes in the (H, W, 3) image."""
        self._predictor.set_image(image_rgb)
        return np.array(
            [self._predictor.predict(box=box, multimask_output=False)[0][0] for box in boxes_xyxy]
        )
