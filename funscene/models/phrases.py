"""Prompt construction for a grounding detector, and decoding of its token logits by phrase."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from funscene.models.detector import Query
from funscene.scene.detections import Detections

MAX_TOKENS = 256  # GroundingDINO silently truncates a longer prompt.


@dataclass(frozen=True)
class GroundingPrompt:
    """The phrases of one forward pass. `context` and `words` are as in `Query`."""

    context: tuple[str, ...]
    words: tuple[str, ...]

    @property
    def phrases(self) -> tuple[str, ...]:
        """All phrases, in prompt order."""
        return self.context + self.words

    @property
    def text(self) -> str:
        """The prompt in GroundingDINO's format, such as "door. handle."."""
        return " ".join(f"{phrase}." for phrase in self.phrases)

    def get_token_spans(self, offsets: Sequence[tuple[int, int]]) -> list[list[int]]:
        """Return each phrase's token indices, from each token's [start, end) range in `text`."""
        token_spans = []
        phrase_start = 0
        for phrase in self.phrases:
            phrase_end = phrase_start + len(phrase)
            token_spans.append(
                [
                    index
                    for index, (token_start, token_end) in enumerate(offsets)
                    if phrase_start <= token_start < token_end <= phrase_end
                ]
            )
            phrase_start = phrase_end + len(". ")
        return token_spans


def normalize_phrase(phrase: str) -> str:
    """Return `phrase` in lower case, without extra whitespace or the separators "." and "?"."""
    return " ".join(phrase.lower().replace(".", " ").replace("?", " ").split())


def build_prompts(query: Query, count_tokens: Callable[[str], int]) -> Iterator[GroundingPrompt]:
    """Split `query` greedily into prompts of at most MAX_TOKENS, as measured by `count_tokens`.

    Each prompt repeats the context, truncated to half of that limit. Phrases are sorted, because
    their order changes the model's results.
    """
    words = sorted(set(filter(None, map(normalize_phrase, query.words))))
    context = tuple(sorted(set(filter(None, map(normalize_phrase, query.context))) - set(words)))
    while count_tokens(GroundingPrompt(context, ()).text) > MAX_TOKENS // 2:
        context = context[:-1]
    batch: tuple[str, ...] = ()
    for word in words:
        if batch and count_tokens(GroundingPrompt(context, (*batch, word)).text) > MAX_TOKENS:
            yield GroundingPrompt(context, batch)
            batch = ()
        batch += (word,)
    if batch:
        yield GroundingPrompt(context, batch)


def compute_phrase_scores(
    token_logits: np.ndarray, token_spans: Sequence[Sequence[int]]
) -> np.ndarray:
    """Return (boxes, phrases) scores: the mean sigmoid of `token_logits` over each token span.

    `token_logits` is (boxes, tokens). With the maximum instead of the mean, "cabinet door" would
    score highly on the token "door" alone.
    """
    probabilities = 1 / (1 + np.exp(-token_logits.clip(-30, 30)))
    return np.stack(
        [probabilities[:, list(span)].sum(1) / max(len(span), 1) for span in token_spans], 1
    )


def decode_phrase_detections(
    prompt: GroundingPrompt,
    scores: np.ndarray,
    boxes_cxcywh: np.ndarray,
    image_wh: Sequence[float],
    min_score: float,
) -> Detections:
    """Label each box with its best phrase, and return those that score above `min_score`.

    `scores` is (boxes, phrases). `boxes_cxcywh` is (boxes, 4), in fractions of `image_wh`. A box
    whose best phrase is a context phrase shows the parent object, and is discarded.
    """
    phrase_indices = scores.argmax(1)
    centers, sizes = np.hsplit(boxes_cxcywh, 2)
    boxes_xyxy = np.c_[centers - sizes / 2, centers + sizes / 2] * np.tile(image_wh, 2)
    labels = np.array(prompt.phrases)[phrase_indices]
    detections = Detections.from_arrays(boxes_xyxy, scores.max(1), labels)
    return detections[(phrase_indices >= len(prompt.context)) & (detections.scores > min_score)]
