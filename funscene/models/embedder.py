"""MiniLM sentence embeddings through ONNX Runtime, so that question answering needs no torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from funscene.models.hub import locate_model_files
from funscene.models.onnx_session import create_session
from funscene.scene.errors import ModelError
from funscene.scene.geometry import normalize_vectors

EMBEDDER_NAME = "Xenova/all-MiniLM-L6-v2"
TOKENIZER_FILE = "tokenizer.json"
NETWORK_FILE = "onnx/model.onnx"
EMBEDDER_FILES = (TOKENIZER_FILE, NETWORK_FILE)
MAX_TOKENS = 128
BATCH_SIZE = 64


class Embedder:
    """Embeds texts with the model whose EMBEDDER_FILES are in `model_directory`."""

    def __init__(self, model_directory: Path) -> None:
        from tokenizers import Tokenizer

        self._model_directory = model_directory
        with self._wrap_load_errors():
            self._tokenizer = Tokenizer.from_file(str(model_directory / TOKENIZER_FILE))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.enable_padding()

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return (N, 384) float32 unit vectors for N >= 1 `texts`, each cut to MAX_TOKENS."""
        # Sorting by length minimizes the padding in each batch.
        unique_texts = sorted(set(texts), key=lambda text: (len(text), text))
        batches = batched(unique_texts, BATCH_SIZE, strict=False)
        embeddings = np.concatenate([self._embed_batch(list(batch)) for batch in batches])
        embeddings_by_text = dict(zip(unique_texts, embeddings, strict=True))
        return np.array([embeddings_by_text[text] for text in texts])

    def is_in_vocabulary(self, word: str) -> bool:
        """Return whether `word` is a single token: one of about 20,000 common English words."""
        return self._tokenizer.token_to_id(word) is not None

    @cached_property
    def _session(self) -> Any:
        """The inference session. It is created lazily, because many questions need no embedding."""
        with self._wrap_load_errors():
            return create_session(self._model_directory / NETWORK_FILE)

    @contextmanager
    def _wrap_load_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Both libraries raise direct subclasses of Exception.
            raise ModelError(
                f"Cannot load the model in {self._model_directory}: {error}\n"
                "Delete that directory and download the model again."
            ) from error

    def _embed_batch(self, texts: list[str]) -> np.ndarray:
        """Return the normalized mean pooling of each text's token embeddings."""
        encodings = self._tokenizer.encode_batch(texts)
        token_ids = np.array([encoding.ids for encoding in encodings], np.int64)
        attention_mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": attention_mask,
            "token_type_ids": np.zeros_like(token_ids),
        }
        token_embeddings = self._session.run(None, inputs)[0]
        pooled = (token_embeddings * attention_mask[..., None]).sum(1)
        return normalize_vectors(pooled).astype(np.float32)


@cache
def load_embedder(models_directory: Path | None = None) -> Embedder:
    """Return the process-wide embedder, from `models_directory` or from the Hugging Face Hub."""
    return Embedder(locate_model_files(EMBEDDER_NAME, EMBEDDER_FILES, models_directory))
