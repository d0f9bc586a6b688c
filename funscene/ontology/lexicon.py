"""Entity types and affordances from `lexicon.toml`, and intents from `implicit_intents.toml`."""

import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from funscene.ontology.categories import (
    GENERIC_NOUNS,
    Role,
    get_categories_by_name,
    split_label_alternatives,
)
from funscene.ontology.tokenization import Tokens, find_phrases, stem_token, tokenize_text

# Phrases that imply the affordance "start", such as "turn it on" and "on or off".
POWER_TOGGLE_PATTERN = re.compile(
    r"\b(on (or|and) (\w+ )?off|(turn|switch|toggle)( it| them)? (on|off))\b|\bpower$"
)


@dataclass(frozen=True)
class EntityType:
    """The canonical name and the role of what a noun phrase denotes."""

    name: str
    role: Role


@dataclass(frozen=True)
class ParsedLabel:
    """One name in a node's label. For "oven door", `head` is "door" and `owners` is ("oven",)."""

    tokens: Tokens
    head: str
    owners: tuple[str, ...]


@dataclass(frozen=True)
class ImplicitIntent:
    """A need that names no entity. The header of `implicit_intents.toml` documents each field."""

    candidate_commands: list[str]
    keywords: list[str]  # Each is its tokens, joined by spaces.
    example_utterances: list[str]


def _load_toml(file_name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(file_name).read_text("utf-8"))


def _index_affordances(words_by_affordance: dict[str, str]) -> dict[str, set[str]]:
    """Map each stem, or pair of stems joined by a space, to its affordances."""
    affordances_by_stem: dict[str, set[str]] = defaultdict(set)
    for affordance, words in words_by_affordance.items():
        for word in words.split():
            affordances_by_stem[" ".join(map(stem_token, tokenize_text(word)))].add(affordance)
    return dict(affordances_by_stem)


_LEXICON = _load_toml("lexicon.toml")
_SECTION_BY_ROLE: dict[Role, str] = {"object": "objects", "element": "elements"}
# Categories such as "appliance door" are excluded, so that "oven door" parses as two entities, as
# "the oven's door" does.
ENTITY_TYPES = {
    tokens: EntityType(category.name, category.role)
    for tokens, category in get_categories_by_name().items()
    if not category.name.endswith(" door")
} | {
    tokenize_text(synonym): EntityType(name, role)
    for role, section in _SECTION_BY_ROLE.items()
    for name, synonyms in _LEXICON[section].items()
    for synonym in (name, *synonyms)
}
HYPERNYMS: dict[str, list[str]] = _LEXICON["hypernyms"]
STORAGE_FURNITURE = {
    "cabinet",
    *(name for name, hypernyms in HYPERNYMS.items() if "cabinet" in hypernyms),
}
DIMENSION_RANGES: dict[str, dict[str, tuple[float, float]]] = _LEXICON["dimension_ranges"]
AFFORDANCES_BY_STEM = _index_affordances(_LEXICON["affordances"])
IMPLICIT_INTENTS = [
    ImplicitIntent(
        fields["candidate_commands"],
        [" ".join(tokenize_text(keyword)) for keyword in fields["keywords"].split(",")],
        fields["example_utterances"],
    )
    for fields in _load_toml("implicit_intents.toml")["intent"]
]


@lru_cache(maxsize=4096)
def parse_label(label: str, role: Role) -> tuple[ParsedLabel, ...]:
    """Parse each alternative name in the `label` of a `role` node. The last noun is the head."""
    alternatives = []
    for tokens in filter(None, split_label_alternatives(label)):
        while len(tokens) > 1 and tokens[-1] in GENERIC_NOUNS and not _has_known_head(tokens, role):
            tokens = tokens[:-1]
        entity_types = [entity_type for _, _, entity_type in find_phrases(tokens, ENTITY_TYPES)]
        head = entity_types.pop().name if _has_known_head(tokens, role) else tokens[-1]
        if head == "pull":
            head = "handle"
        owners = tuple(owner.name for owner in entity_types if owner.role == "object")
        alternatives.append(ParsedLabel(tokens, head, owners))
    return tuple(alternatives)


def _has_known_head(tokens: Tokens, role: Role) -> bool:
    return any(
        end == len(tokens) and entity_type.role == role
        for _, end, entity_type in find_phrases(tokens, ENTITY_TYPES)
    )


@lru_cache(maxsize=65536)
def extract_features(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the stems of `text`, and the affordances of its stem unigrams and bigrams."""
    tokens = tokenize_text(text)
    stems = [stem_token(token) for token in tokens]
    ngrams = stems + [" ".join(bigram) for bigram in pairwise(stems)]
    affordances = {name for ngram in ngrams for name in AFFORDANCES_BY_STEM.get(ngram, ())}
    if POWER_TOGGLE_PATTERN.search(" ".join(tokens)):
        affordances.add("start")
    return frozenset(stems), frozenset(affordances)
