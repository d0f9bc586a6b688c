"""Box-prompted instance segmentation with SAM, through transformers."""

from pathlib import Path

import numpy as np
import torch

from funscene.models.runtime import load_pretrained, load_processor

BOX_BATCH_SIZE = 16  # Limits memory: each mask is upsampled to the image's size as floats.


class SamSegmenter:
    """A `Segmenter` from the SAM model in `model_directory`. It encodes each image once."""

    def __init__(self, model_directory: Path) -> None:
        from transformers import SamModel

        self._model = load_pretrained(SamModel, model_directory)
        self._processor = load_processor(model_directory)

    @torch.inference_mode()
    def segment(self, image_rgb: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Return (N, H, W) boolean masks for the (N, 4) pixel boxes in the (H, W, 3) image."""
        inputs = self._processor(image_rgb, input_boxes=[boxes_xyxy.tolist()], return_tensors="pt")
        device = self._model.device
        image_embeddings = self._model.get_image_embeddings(inputs["pixel_values"].to(device))
        masks = []
        for box_batch in inputs["input_boxes"].float().to(device).split(BOX_BATCH_SIZE, dim=1):
            output = self._model(
                image_embeddings=image_embeddings, input_boxes=box_batch, multimask_output=False
            )
            masks += self._processor.post_process_masks(
                output.pred_masks.cpu(), inputs["original_sizes"], inputs["reshaped_input_sizes"]
            )
        return torch.cat(masks)[:, 0].numpy()
