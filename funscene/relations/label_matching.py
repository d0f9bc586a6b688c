"""Matches labels that the ontology does not list to its categories, by embedding similarity."""

from collections.abc import Sequence

from funscene.models.embedder import Embedder
from funscene.ontology.categories import (
    ANY_CATEGORY,
    INERT_LABELS,
    Role,
    get_categories_by_name,
    match_category_names,
)
from funscene.ontology.tokenization import tokenize_text
from funscene.scene.graph import Node

MIN_COSINE_SIMILARITY = 0.62


def match_labels_by_embedding(nodes: Sequence[Node], embedder: Embedder) -> dict[str, str]:
    """Map each unlisted label of `nodes` to the name of its nearest category.

    A label is omitted if its similarity is below `MIN_COSINE_SIMILARITY`, or if it is nearer to
    one of `INERT_LABELS`, the furniture that nothing operates.
    """
    matches = {}
    for role in ("element", "object"):
        labels = sorted({node.label for node in nodes if node.kind == role})
        unlisted_labels = [label for label in labels if _is_unlisted(label, role)]
        if not unlisted_labels:
            continue
        category_names = {
            " ".join(tokens): category.name
            for tokens, category in get_categories_by_name(role).items()
        }
        known_names = [*category_names, *INERT_LABELS]
        similarities = embedder(unlisted_labels) @ embedder(known_names).T
        for label, row in zip(unlisted_labels, similarities, strict=True):
            nearest_name = known_names[row.argmax()]
            if row.max() >= MIN_COSINE_SIMILARITY and nearest_name in category_names:
                matches[label] = category_names[nearest_name]
    return matches


def _is_unlisted(label: str, role: Role) -> bool:
    has_inert_head_noun = any(token in INERT_LABELS for token in tokenize_text(label)[-1:])
    return match_category_names(label, role) == (ANY_CATEGORY,) and not has_inert_head_noun
