"""Text embeddings for the paper's metric: CLIP, BERT or any other transformers encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from funscene.models.hub import locate_model, locate_model_files
from funscene.scene.geometry import normalize_vectors

CLIP = "openai/clip-vit-base-patch16"
BERT = "google-bert/bert-base-uncased"
# This CLIP model is published only as a torch pickle. transformers loads only its tensors.
CLIP_FILES = ("config.json", "pytorch_model.bin", "tokenizer.json", "tokenizer_config.json")


class TextEncoder:
    """The model `name`, from `models_directory` or from the Hugging Face Hub.

    An embedding is CLIP's text projection or, for any other model, the mean over all tokens.
    """

    def __init__(self, name: str, models_directory: Path | None = None) -> None:
        if name == CLIP:
            model_directory = locate_model_files(name, CLIP_FILES, models_directory)
        else:
            model_directory = locate_model(name, models_directory)
        from transformers import AutoModel, AutoTokenizer

        from funscene.models.runtime import load_pretrained

        self._model = load_pretrained(AutoModel, model_directory).requires_grad_(False)
        self._tokenizer = AutoTokenizer.from_pretrained(model_directory, local_files_only=True)
        self._embedding_cache: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return (N, D) unit vectors for the N `texts`."""
        # Texts are not batched, because padding tokens would be included in the mean.
        for text in set(texts) - set(self._embedding_cache):
            self._embedding_cache[text] = self._embed_text(text)
        return np.array([self._embedding_cache[text] for text in texts])

    def _embed_text(self, text: str) -> np.ndarray:
        inputs = self._tokenizer(text, return_tensors="pt", truncation=True).to(self._model.device)
        if hasattr(self._model, "text_projection"):
            embedding = self._model.text_projection(self._model.text_model(**inputs).pooler_output)
        else:
            embedding = self._model(**inputs).last_hidden_state.mean(1)
        return normalize_vectors(embedding[0].float().cpu().numpy())
