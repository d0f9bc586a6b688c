"""Resolves a chain of nouns, such as "the hood's left knob", to nodes."""

from dataclasses import replace
from itertools import pairwise

from funscene.ontology.categories import CATEGORIES
from funscene.ontology.lexicon import extract_features
from funscene.ontology.tokenization import Tokens
from funscene.qa.controls import get_control_signature
from funscene.qa.entity_matching import PANEL_NAMES, EntityMatcher
from funscene.qa.request import GroundingResult, ParsedRequest, ReferringExpression
from funscene.qa.spatial_modifiers import Scores, rank_by_relation
from funscene.relations.graph_index import GraphIndex

MAX_UNLINKED_PART_DISTANCE_M = (
    0.9  # from its owner's middle, for a part that the graph does not tie to it
)
MAX_SEARCH_CANDIDATES = 20
INTERCHANGEABLE_ELEMENTS = {"handle", "knob", "button", "tap", "light switch", "control panel"}
PASSIVE_OBJECTS = {"bed", "chair", "counter", "desk", "mirror", "piano", "shelf", "sofa", "table"}
# Things that may instead be a function of another, with its aspect: the hood's light.
BUILT_IN_AFFORDANCES = {
    "light": "light",
    "lamp": "light",
    "fan": "fan",
    "extractor fan": "fan",
    "drain": "drain",
    "freezer": "frozen",
    "alarm": "time",
}


def is_passive_subject(request: ParsedRequest) -> bool:
    return request.intent == "operate" and request.subject[-1].name in PASSIVE_OBJECTS


class NounChainResolver:
    def __init__(self, layout: GraphIndex, things: EntityMatcher) -> None:
        self.layout, self.entity_matcher = layout, things

    def resolve_subject(
        self, request: ParsedRequest, found: GroundingResult
    ) -> tuple[Scores, Tokens]:
        """The nodes meant, and words that turned out to name a function: the hood's "light"."""
        things, layout = self.entity_matcher, self.layout
        scores: Scores = {}
        implied: Tokens = ()
        chain = self._add_implied_owner(request.subject)
        for reference, inner in pairwise([*chain, None]):
            assert reference is not None
            fits = things.match_name(reference)
            if scores:
                fits = self._restrict_to_owners(reference, fits, scores)
            elif reference.name == "drawer" and not fits:
                # A dresser whose drawers are no nodes still has handles that "open a drawer".
                fits = {e.object: 1.0 for e in layout.graph.edges if "drawer" in e.relation}
            if not fits and scores:
                spare = reference.name in INTERCHANGEABLE_ELEMENTS and request.intent == "operate"
                has_it = self._has_affordance(scores, BUILT_IN_AFFORDANCES.get(reference.name, ""))
                if not (spare or has_it or reference.name in PANEL_NAMES | {"lid"}):
                    owner = layout.nodes[max(scores, key=scores.__getitem__)].label
                    found.missing_entity = f"the {owner}, but no {reference.surface_form} for it"
                    return {}, ()
                implied += reference.tokens
                fits = (
                    self._find_elements(scores)
                    if reference.spatial_modifiers or reference.landmarks
                    else scores
                )
            elif not fits and inner and is_passive_subject(replace(request, subject=[reference])):
                found.caveat = (
                    f"I found no {reference.surface_form}, so I could not tell which you meant."
                )
                continue
            elif not fits:
                found.missing_entity = f"no {reference.surface_form}"
                return {}, ()
            if reference.role == "element":
                implied += reference.tokens + reference.modifiers
            elif inner is None and reference.name in BUILT_IN_AFFORDANCES:
                implied += (BUILT_IN_AFFORDANCES[reference.name],)
            if reference.spatial_modifiers or reference.landmarks:
                fits = self._select_ranking_candidates(reference, fits, inner, request)
            scores = things.apply_qualifiers(reference, fits)
            if missed := [
                c[-1].surface_form for _, c in reference.landmarks if not things.match_chain(c)
            ]:
                found.caveat = f"I found no {missed[0]}, so I could not tell which you meant."
            if not scores:
                found.missing_entity = f"no {reference.surface_form} that fits all of that"
                return {}, ()
        if request.unresolved_landmark and not found.caveat and len(scores) > 1:
            found.caveat = (
                f'I could not tell which is "{request.unresolved_landmark}": I did not find that.'
            )
        return scores, implied

    def _add_implied_owner(self, chain: list[ReferringExpression]) -> list[ReferringExpression]:
        """A sink worked by knobs still has a "tap"."""
        if (
            len(chain) == 1
            and chain[0].name == "tap"
            and not self.entity_matcher.match_name(chain[0])
        ):
            owners = (
                ReferringExpression(k.name, "object", (k.name,))
                for k in CATEGORIES.values()
                if "tap" in k.parts
            )
            return [
                *[owner for owner in owners if self.entity_matcher.match_name(owner)][:1],
                *chain,
            ]
        return chain

    def _restrict_to_owners(
        self, reference: ReferringExpression, fits: Scores, owners: Scores
    ) -> Scores:
        layout, reach = self.layout, self.entity_matcher.expand_to_parts(owners)
        if reference.role == "element":
            elements = self._find_elements(owners)
            return {node_id: elements[node_id] for node_id in elements if node_id in fits}
        if owned := {node_id: reach[node_id] for node_id in fits if node_id in reach}:
            return owned
        if reference.name in PANEL_NAMES and any(layout.edges_by_node[owner] for owner in reach):
            return {}  # its own handles open it
        if self._has_affordance(owners, BUILT_IN_AFFORDANCES.get(reference.name, "")):
            return {}
        loose = [node_id for node_id in fits if not layout.nodes[node_id].part_of]
        near = rank_by_relation(layout, loose, "nearest", list(owners))
        is_place = not any(layout.edges_by_node[owner] for owner in reach)
        return {
            n: fits[n] + gap
            for n, gap in near.items()
            if -gap < MAX_UNLINKED_PART_DISTANCE_M + is_place
        }

    def _select_ranking_candidates(
        self,
        reference: ReferringExpression,
        fits: Scores,
        inner: ReferringExpression | None,
        request: ParsedRequest,
    ) -> Scores:
        """ "The top cupboard" picks among doors, and "the top of the wardrobe" among handles."""
        if reference.role == "element" or request.intent in ("locate", "count"):
            return fits
        if inner is not None:
            if len(fits) == 1 and not inner.spatial_modifiers:
                inner.spatial_modifiers, reference.spatial_modifiers = (
                    reference.spatial_modifiers,
                    [],
                )
            return fits
        edges_at, heads = self.layout.edges_by_node, self.entity_matcher.get_head_noun
        if reference.name not in PANEL_NAMES and any(
            n in self.entity_matcher.parts or not edges_at[n] for n in fits
        ):
            worked = {
                n: fit
                for n, fit in self.entity_matcher.expand_to_parts(fits).items()
                if edges_at[n]
            }
            doors = {n: fit for n, fit in worked.items() if heads(n) != "drawer"}
            fits = doors or worked or fits
        stands_in = reference.name == "drawer" and all(heads(n) != "drawer" for n in fits)
        if reference.spatial_modifiers and (stands_in or len(fits) == 1):
            local = {
                n: fit
                for n, fit in self._find_elements(fits).items()
                if n in self.layout.parent_ids
            }
            return local if len(local) > 1 else fits
        return fits

    def _find_elements(self, owners: Scores) -> Scores:
        found: Scores = {}
        for owner, fit in self.entity_matcher.expand_to_parts(owners).items():
            for edge in self.layout.edges_by_node[owner]:
                found[edge.element] = max(fit, found.get(edge.element, fit))
        return found

    def _has_affordance(self, owners: Scores, aspect: str) -> bool:
        nodes, edges_at = self.layout.nodes, self.layout.edges_by_node
        return any(
            aspect
            in extract_features(
                " ".join(get_control_signature(e, nodes[e.element], nodes[e.object]))
            )[1]
            for owner in list(owners)[:MAX_SEARCH_CANDIDATES]
            if aspect
            for e in edges_at[owner]
        )
