"""Dialogue state, and anaphora resolution for "it", "that switch" and "the one below"."""

import re
from copy import deepcopy
from dataclasses import dataclass, field, replace

from funscene.ontology.lexicon import AFFORDANCES_BY_STEM
from funscene.ontology.tokenization import Tokens, stem_token
from funscene.qa.entity_matching import CHROMATIC_COLORS, NEUTRAL_COLORS
from funscene.qa.grammar import extract_content_words, split_clauses
from funscene.qa.grounding import Grounder
from funscene.qa.patterns import SPATIAL_MODIFIER, VERB
from funscene.qa.request import GroundingResult, ParsedRequest, ReferringExpression
from funscene.scene.graph import Node

MAX_REFERENT_CANDIDATES = 200


@dataclass
class DialogueState:
    """The last thing talked of."""

    last_result: GroundingResult | None = None
    focus_nodes: list[Node] = field(default_factory=list)  # the thing, then its edge's two ends
    previous_focus_ids: list[str] = field(
        default_factory=list
    )  # the things that were meant before it

    def resolve_utterance(self, resolver: Grounder, words: Tokens) -> list[GroundingResult]:
        """One for each part of what was said."""
        found = []
        for part in split_clauses(words):
            found.append(
                resolver.ground_request(
                    self.resolve_anaphora(resolver, resolver.parse_tokens(part))
                )
            )
            self._update_focus(resolver, found[-1])
        # "Go in and open the fridge": a part that names nothing, and finds nothing, is no task.
        named = [f for f in found if f.node_ids or f.request.subject or f.request.unknown]
        return named or found[-1:]

    def set_focus(self, resolver: Grounder, node_id: str) -> None:
        this = ReferringExpression("", resolver.layout.nodes[node_id].kind, ("it",), ids=[node_id])
        request = replace(resolver.parse_tokens(("what", "doe", "it", "do")), subject=[this])
        self._update_focus(resolver, resolver.ground_subject(request))

    def get_focus_ids(self, resolver: Grounder) -> list[str]:
        """Ids mean other things after a rebuild."""
        nodes = resolver.layout.nodes
        return [n.id for n in self.focus_nodes if n.id in nodes and nodes[n.id].center == n.center]

    def resolve_anaphora(self, resolver: Grounder, request: ParsedRequest) -> ParsedRequest:
        if not (self.last_result and (focus := self.get_focus_ids(resolver))):
            return request
        said, before, nodes = (
            " ".join(request.tokens),
            self.last_result.request,
            resolver.layout.nodes,
        )
        landmarks = request.landmarks + [
            mark for each in request.subject for mark in each.landmarks
        ]
        for reference in (each for _, chain in landmarks for each in chain if not each.name):
            reference.ids, reference.role = focus[:1], nodes[focus[0]].kind
        for reference in request.subject:
            if reference.is_demonstrative and not (
                reference.spatial_modifiers or reference.landmarks
            ):
                fits = resolver.entity_matcher.match_name(reference)
                reference.ids = [node_id for node_id in focus if node_id in fits][:1]

        if not request.subject and _is_follow_up(said):
            subject = [ReferringExpression("", nodes[focus[0]].kind, ("it",), ids=focus[:1])]
            colours = tuple(
                word for word in request.tokens if word in CHROMATIC_COLORS | NEUTRAL_COLORS
            )
            is_other = bool(re.search(r"\b(other|next one)\b", said))
            if request.spatial_modifiers or request.landmarks or colours or is_other:
                subject = deepcopy(before.subject)
                like = subject[-1]
                if like.ids and len(like.ids) == 1:
                    thing = nodes[focus[0]]
                    like.ids, like.role = (
                        resolver.entity_matcher.by_label[thing.label, thing.kind],
                        thing.kind,
                    )
                like.spatial_modifiers, like.modifiers, like.is_position_negated = (
                    request.spatial_modifiers,
                    colours,
                    False,
                )
                if request.landmarks or is_other:
                    like.landmarks = request.landmarks
                if is_other:
                    others = [n for n in resolver.entity_matcher.match_name(like) if n not in focus]
                    like.ids = (
                        [n for n in others if n not in self.previous_focus_ids]
                        or others
                        or focus[:1]
                    )
            request = replace(
                request, subject=subject, is_command=True, unknown=(), unresolved_landmark=""
            )
        elif not re.match(r"(and|what about|how about) ", said):
            return request
        if request.intent == "operate" and not re.search(rf"\b({VERB}|how do|how can)\b", said):
            return replace(
                request, intent=before.intent, action=self.last_result.action, is_command=True
            )
        return request

    def _update_focus(self, resolver: Grounder, found: GroundingResult) -> None:
        if not found.node_ids:
            return
        nodes, ids = resolver.layout.nodes, found.node_ids[:1]
        if found.edges and found.request.intent in ("operate", "purpose"):
            ends = [found.edges[0].element, found.edges[0].object]
            meant = [
                n
                for n in (ends[0], nodes[ends[1]].part_of or "", ends[1])
                if n in found.node_ids[:MAX_REFERENT_CANDIDATES]
            ]
            ids = (meant[:1] or ids) + ends
        self.previous_focus_ids = [
            *self.previous_focus_ids[-4:],
            *(node.id for node in self.focus_nodes[:1]),
        ]
        self.last_result, self.focus_nodes = found, [nodes[node_id] for node_id in ids]


def _is_follow_up(said: str) -> bool:
    """It points back, and says nothing new: not "it is too dark", nor "is it raining"."""
    points = re.search(
        rf"\b(it|them|that|this|one|other)\b|^(and |the )*(({SPATIAL_MODIFIER}) ?)+$", said
    )
    if not points or re.search(r"(^|, )(it is|it s|is it) |\bin here\b", said):
        return False
    return all(
        stem_token(word) in AFFORDANCES_BY_STEM
        or word in CHROMATIC_COLORS | NEUTRAL_COLORS | {"lower"}
        for word in extract_content_words(said)
    )
