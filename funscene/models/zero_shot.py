"""Open-vocabulary detection through transformers: the GroundingDINO and OWL-ViT model families."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from funscene.models.detector import Query
from funscene.models.phrases import (
    GroundingPrompt,
    build_prompts,
    compute_phrase_scores,
    decode_phrase_detections,
)
from funscene.models.runtime import load_pretrained, load_processor
from funscene.scene.detections import Detections


class ZeroShotDetector:
    """An open-vocabulary `Detector` from the zero-shot detection model in `model_directory`."""

    def __init__(self, model_directory: Path) -> None:
        from transformers import AutoModelForZeroShotObjectDetection

        self._model = load_pretrained(AutoModelForZeroShotObjectDetection, model_directory)
        self._processor = load_processor(model_directory)

    @torch.inference_mode()
    def detect(self, image_rgb: np.ndarray, queries: Sequence[Query] = ()) -> Detections:
        """Return the detections of `queries` in the (H, W, 3) `image_rgb`, after NMS."""
        height, width = image_rgb.shape[:2]
        if "grounding" in self._model.config.model_type:
            detect_prompt = self._detect_by_token_scores
        else:
            detect_prompt = self._detect_by_phrase_scores
        detections = [
            detect_prompt(image_rgb, prompt, query.min_score)
            for query in queries
            for prompt in build_prompts(query, self._count_tokens)
        ]
        return Detections.concatenate(detections).clip_boxes(width, height).apply_nms()

    def _count_tokens(self, text: str) -> int:
        return len(self._processor.tokenizer(text).input_ids)

    def _detect_by_token_scores(
        self, image_rgb: np.ndarray, prompt: GroundingPrompt, min_score: float
    ) -> Detections:
        """Decode GroundingDINO's logits here: the library's decoding merges and splits labels."""
        inputs = self._processor(images=image_rgb, text=prompt.text, return_tensors="pt")
        output = self._model(**inputs.to(self._model.device))
        token_logits = output.logits[0].float().cpu().numpy()
        boxes_cxcywh = output.pred_boxes[0].float().cpu().numpy()
        offsets = self._processor.tokenizer(prompt.text, return_offsets_mapping=True).offset_mapping
        scores = compute_phrase_scores(token_logits, prompt.get_token_spans(offsets))
        image_wh = image_rgb.shape[1::-1]
        return decode_phrase_detections(prompt, scores, boxes_cxcywh, image_wh, min_score)

    def _detect_by_phrase_scores(
        self, image_rgb: np.ndarray, prompt: GroundingPrompt, min_score: float
    ) -> Detections:
        """Use the library's decoding, for models such as OWL-ViT that score whole phrases."""
        phrases = [list(prompt.phrases)]
        inputs = self._processor(
            images=image_rgb, text=phrases, return_tensors="pt", truncation=True
        )
        output = self._model(**inputs.to(self._model.device))
        [result] = self._processor.post_process_grounded_object_detection(
            output, threshold=min_score, target_sizes=[image_rgb.shape[:2]], text_labels=phrases
        )
        detections = Detections.from_arrays(
            result["boxes"].cpu(), result["scores"].cpu(), result["text_labels"]
        )
        return detections[np.isin(detections.labels, prompt.words)]
