"""Matches a noun phrase to candidate nodes."""

from collections import defaultdict
from collections.abc import Sequence

from funscene.ontology.categories import Role, get_category
from funscene.ontology.lexicon import (
    DIMENSION_RANGES,
    ENTITY_TYPES,
    HYPERNYMS,
    EntityType,
    ParsedLabel,
    extract_features,
    parse_label,
)
from funscene.ontology.tokenization import Tokens, stem_token, tokenize_text
from funscene.qa.request import ReferringExpression
from funscene.qa.spatial_modifiers import Scores, rank_by_position, rank_by_relation
from funscene.relations.graph_index import GraphIndex
from funscene.scene.graph import Node

EXACT_MATCH_SCORE, HYPONYM_MATCH_SCORE, PART_MATCH_SCORE, HYPERNYM_MATCH_SCORE = 1.0, 0.85, 0.8, 0.5
LITERAL_MATCH_BONUS = 0.05  # for the very word of the label, and not a synonym
MODIFIER_MATCH_BONUS = 0.4  # for a shared word before it: the "detergent" drawer
MATCH_SCORE_MARGIN = 0.22  # fits that differ by less are rivals when a place decides
CHROMATIC_COLORS = {"red", "orange", "yellow", "green", "blue", "purple", "pink"}
NEUTRAL_COLORS = {
    "white",
    "grey",
    "black",
    "beige",
    "brown",
    "silver",
}  # light changes these too much
DRAWER_FURNITURE = {"cabinet", "dresser", "nightstand", "sideboard", "filing cabinet"}
PANEL_NAMES = {"door", "drawer"}
MOTION_ADJECTIVES = {"sliding": "slide", "hinged": "hinge"}
GENERIC_HEAD_NOUNS = {
    "machine",
    "unit",
    "maker",
    "system",
    "control",
    "device",
    "thing",
    "pull",
    "part",
}


class EntityMatcher:
    def __init__(self, layout: GraphIndex) -> None:
        self.layout = layout
        self.by_label: dict[tuple[str, Role], list[str]] = defaultdict(list)
        self.parts: dict[str, list[str]] = defaultdict(list)
        for node in layout.graph.nodes:
            self.by_label[node.label, node.kind].append(node.id)
            if node.part_of:
                self.parts[node.part_of].append(node.id)
        own: dict[Tokens, EntityType] = {}
        heads = {thing.name for thing in ENTITY_TYPES.values()}
        for label, role in self.by_label:
            for reading in parse_label(label, role):
                if reading.head not in heads:
                    names = [reading.tokens] + [reading.tokens[-1:]] * (
                        reading.head not in GENERIC_HEAD_NOUNS
                    )
                    own |= dict.fromkeys(names, EntityType(reading.head, role))
        ids = {
            tokenize_text(node.id): EntityType(f"#{node.id}", node.kind)
            for node in layout.graph.nodes
            if not (node.id.isalpha() or node.id.isdigit())
        }
        self.vocabulary = ids | own | ENTITY_TYPES

    def match_name(self, reference: ReferringExpression) -> Scores:
        """By name alone."""
        if reference.ids:
            return dict.fromkeys(reference.ids, EXACT_MATCH_SCORE)
        found: Scores = {}
        for (label, role), ids in self.by_label.items():
            if role == reference.role:
                fit = max(
                    (_score_label_match(reference, each) for each in parse_label(label, role)),
                    default=0,
                )
                if fit == HYPERNYM_MATCH_SCORE:
                    ids = [
                        node_id
                        for node_id in ids
                        if self._is_possible_subtype(reference.name, node_id)
                    ]
                if fit:
                    found |= dict.fromkeys(ids, fit)
        if reference.name == "door":  # a room's door comes before a door of something
            owned = HYPONYM_MATCH_SCORE if reference.landmarks else PART_MATCH_SCORE / 2
            found = {n: owned if self._is_part(n) else fit for n, fit in found.items()}
        return found

    def expand_to_parts(self, fits: Scores) -> Scores:
        """The oven's door is also the oven. A cabinet's doors come before its drawers."""
        parts = {
            part: fit - 0.1 * (self.get_head_noun(part) == "drawer" != self.get_head_noun(whole))
            for whole, fit in fits.items()
            for part in self.parts.get(whole, ())
        }
        return fits | {part: max(fit, fits.get(part, 0)) for part, fit in parts.items()}

    def get_head_noun(self, node_id: str) -> str:
        node = self.layout.nodes[node_id]
        return next((each.head for each in parse_label(node.label, node.kind)), "")

    def match_chain(self, chain: Sequence[ReferringExpression]) -> Scores:
        """The nodes that a landmark's or a correction's words mean, within their owners."""
        found: Scores = {}
        for index, reference in enumerate(chain):
            fits = self.match_name(reference)
            if index:
                owners = self.expand_to_parts(found)
                edges_at = self.layout.edges_by_node
                owned = {
                    n: fit
                    for n, fit in fits.items()
                    if n in owners or any(edge.object in owners for edge in edges_at[n])
                }
                fits = owned or found
            found = self.apply_qualifiers(reference, fits)
        return found

    def apply_qualifiers(self, reference: ReferringExpression, fits: Scores) -> Scores:
        """Narrows and ranks things by the colours, places and landmarks that were said."""
        fits = self._apply_modifiers(reference, fits)
        if not fits or not (reference.spatial_modifiers or reference.landmarks):
            return fits
        best = max(fits.values())
        scores = {node_id: fit for node_id, fit in fits.items() if fit >= best - MATCH_SCORE_MARGIN}

        def keep(found: Scores, weight: float = 1) -> Scores:
            top = max(found.values(), default=0)
            return {
                node_id: best + (value - top) * weight + scores[node_id] - best
                for node_id, value in found.items()
            }

        for relation, chain in reference.landmarks:
            if marks := self.match_chain(chain):
                surest = max(marks.values())
                ids = [node_id for node_id, fit in marks.items() if fit >= surest - 0.1]
                # A place is counted among those that fit the landmark, and then decides.
                scores = keep(rank_by_relation(self.layout, list(scores), relation, ids), 3)
        if reference.spatial_modifiers and scores:
            there = rank_by_position(self.layout, list(scores), reference.spatial_modifiers)
            if reference.is_position_negated:
                there = {node_id: 0.0 for node_id in scores if node_id not in there}
            scores = keep(there)
        return scores

    def _is_part(self, node_id: str) -> bool:
        node = self.layout.nodes[node_id]
        return bool(node.part_of or any(each.owners for each in parse_label(node.label, node.kind)))

    def _apply_modifiers(self, reference: ReferringExpression, fits: Scores) -> Scores:
        said = set(reference.modifiers)
        stems = {
            stem_token(word) for word in said - set(reference.spatial_modifiers) if len(word) > 2
        }
        if not stems:
            return fits
        hues, colours, kept = (
            said & CHROMATIC_COLORS,
            said & (CHROMATIC_COLORS | NEUTRAL_COLORS),
            {},
        )
        motions = {MOTION_ADJECTIVES[word] for word in said & MOTION_ADJECTIVES.keys()}
        for node_id, fit in fits.items():
            node = self.layout.nodes[node_id]
            if motions and (motion := _get_motion_type(node)) != "unknown":
                if motion not in motions:
                    continue
                fit += MODIFIER_MATCH_BONUS
            if not (hues and node.colour in CHROMATIC_COLORS - hues):
                # What follows a description's first comma is about the neighbours.
                looks = extract_features(
                    f"{node.label} {(node.description or '').partition(',')[0]}"
                )[0]
                kept[node_id] = fit + MODIFIER_MATCH_BONUS * bool(
                    node.colour in colours or stems & looks
                )
        return kept

    def _is_possible_subtype(self, name: str, node_id: str) -> bool:
        """Whether a plainly labelled node could be this more particular thing."""
        layout, node = self.layout, self.layout.nodes[node_id]
        whole = layout.nodes[node.part_of] if node.part_of else node
        if whole is not node and tokenize_text(whole.label) != tokenize_text(
            HYPERNYMS.get(name, [name])[0]
        ):
            return False
        row = layout.get_row_indices([whole.id])[0]
        height, level = layout.heights[row], layout.centers[row] @ layout.up - layout.floor
        measured = {"height": height, "level": level, "top": level + height / 2}
        return all(
            low <= measured[what] <= high
            for what, (low, high) in DIMENSION_RANGES.get(name, {}).items()
        )


def _get_motion_type(node: Node) -> str:
    """As measured or learned. Failing that, an appliance's door is on hinges."""
    if node.motion and node.motion.type != "unknown":
        return node.motion.type
    doors = (each for each in parse_label(node.label, node.kind) if each.head == "door")
    families = {get_category(owner, "object").family for door in doors for owner in door.owners}
    return "hinge" if "appliance" in families else "unknown"


def _score_label_match(reference: ReferringExpression, label: ParsedLabel) -> float:
    name = reference.name
    spelled = LITERAL_MATCH_BONUS * (f" {reference.surface_form} " in f" {' '.join(label.tokens)} ")
    if label.head == name:
        return EXACT_MATCH_SCORE + spelled
    if name in HYPERNYMS.get(label.head, ()):
        return (
            HYPONYM_MATCH_SCORE
            - 0.15 * (name != HYPERNYMS[label.head][0] and name != "light")
            + spelled
        )
    if label.head in PANEL_NAMES | {"lid"} and any(
        name in (o, *HYPERNYMS.get(o, ())) for o in label.owners
    ):
        return EXACT_MATCH_SCORE + spelled if name in label.owners else PART_MATCH_SCORE
    wider = HYPERNYMS.get(name, [])[: None if name in DIMENSION_RANGES else 1]
    plain = label.tokens[:-1] if label.head == "door" and label.owners else label.tokens
    if any(plain == tokenize_text(word) for word in wider):
        return HYPERNYM_MATCH_SCORE
    return (
        HYPERNYM_MATCH_SCORE - 0.1
        if name in DRAWER_FURNITURE and label.tokens == ("drawer",)
        else 0
    )
