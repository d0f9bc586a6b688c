"""Tokenization, stemming and phrase matching for short English text.

Tokens are case-folded, singularized words, which may be displayed, embedded and matched by regular
expressions. Stems are not words, and may only be compared with other stems.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

import snowballstemmer

type Tokens = tuple[str, ...]

MAX_PHRASE_TOKENS = 5
# The Snowball stemmer conflates each of these with a word that has a different affordance, such as
# "dispenser" (detergent) with "dispense", or "intensity" (wattage) with "intensive" (a program).
PROTECTED_WORDS = {"dispenser", "electricity", "going", "intensity", "liquidizer", "security"}


def tokenize_text(text: str) -> Tokens:
    """Split `text` into case-folded singular words, also at camel case ("FridgeDoor")."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)
    return tuple(_singularize_word(word) for word in re.findall(r"[^\W_]+", separated.casefold()))


@lru_cache(maxsize=65536)
def stem_token(token: str) -> str:
    """Return the Snowball (Porter2) stem of `token`, which is equal for "slide" and "sliding"."""
    if token in PROTECTED_WORDS:
        return token
    # A stemmer instance holds mutable state, so it is not shared between threads.
    return snowballstemmer.stemmer("english").stemWord(token)


def find_phrases[Value](
    tokens: Tokens, vocabulary: Mapping[Tokens, Value]
) -> Iterator[tuple[int, int, Value]]:
    """Yield `(start, end, value)` for each phrase of `vocabulary` that occurs in `tokens`.

    Uses greedy longest matching from left to right, so matches do not overlap.
    """
    start = 0
    while start < len(tokens):
        candidate_ends = range(min(len(tokens), start + MAX_PHRASE_TOKENS), start, -1)
        end = next((end for end in candidate_ends if tokens[start:end] in vocabulary), None)
        if end is not None:
            yield start, end, vocabulary[tokens[start:end]]
        start = end or start + 1


@lru_cache(maxsize=65536)
def _singularize_word(word: str) -> str:
    # inflect assumes a plural noun: it would turn "this" into "thi", and "we" into "I".
    if len(word) <= 2 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    # The intent classifier's thresholds were tuned on embeddings of "batterie", not "battery".
    if word.endswith("ies"):
        return word[:-1]
    return _load_inflect_engine().singular_noun(word) or word


@cache
def _load_inflect_engine() -> Any:
    """Import inflect without typeguard, whose instrumentation takes about a second."""
    was_set = "TYPEGUARD_DISABLE" in os.environ
    os.environ.setdefault("TYPEGUARD_DISABLE", "1")
    try:
        import inflect
    finally:
        if not was_set:
            os.environ.pop("TYPEGUARD_DISABLE", None)
    return inflect.engine()
