"""Classifies a request that names no entity, such as "it is too dark in here"."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from funscene.memory.cache import compute_content_key
from funscene.models.embedder import EMBEDDER_NAME, Embedder
from funscene.ontology.lexicon import IMPLICIT_INTENTS, ImplicitIntent
from funscene.ontology.tokenization import Tokens

KEYWORD_BONUS = 0.18
MIN_SCORE = 0.36  # unrelated sentences reach 0.3


@dataclass(frozen=True)
class IntentMatch:
    intent: ImplicitIntent
    score: float
    has_keyword: bool


def count_intent_keywords(words: Tokens) -> list[int]:
    """For each wish, how many of its cues the words hold."""
    said = f" {' '.join(words)} "
    return [sum(f" {cue} " in said for cue in wish.keywords) for wish in IMPLICIT_INTENTS]


class IntentClassifier:
    def __init__(self, embedder: Embedder, cache: Path) -> None:
        self._embedder, self._cache = embedder, cache

    @cached_property
    def _example_embeddings(self) -> list[np.ndarray]:
        """Kept in the scene's cache, as they take half a second to embed."""
        sentences = [sentence for wish in IMPLICIT_INTENTS for sentence in wish.example_utterances]
        path = self._cache / f"wishes-{compute_content_key(EMBEDDER_NAME, sentences)[:12]}.npy"
        try:
            vectors = np.load(path, allow_pickle=False)
        except OSError, ValueError, EOFError:
            vectors = self._embedder(sentences)
            with suppress(OSError):  # a read-only scene
                path.unlink(missing_ok=True)
                np.save(path, vectors)
        return np.split(
            vectors, np.cumsum([len(wish.example_utterances) for wish in IMPLICIT_INTENTS])[:-1]
        )

    def classify_utterance(self, text: str, words: Tokens) -> IntentMatch | None:
        question, cues = self._embedder([text])[0], count_intent_keywords(words)
        scores = []
        for vectors, count in zip(self._example_embeddings, cues, strict=True):
            centre = vectors.mean(0)
            similarity = (
                (vectors @ question).max() + centre @ question / np.linalg.norm(centre)
            ) / 2
            scores.append(float(similarity) + KEYWORD_BONUS * count**0.5)
        best = int(np.argmax(scores))
        is_sure = scores[best] >= MIN_SCORE - 0.12 * bool(cues[best])
        return (
            IntentMatch(IMPLICIT_INTENTS[best], scores[best], bool(cues[best])) if is_sure else None
        )
