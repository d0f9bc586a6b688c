"""Grounds a parsed request in the nodes and edges of the scene graph."""

from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches

from funscene.models.embedder import Embedder
from funscene.ontology.lexicon import AFFORDANCES_BY_STEM, IMPLICIT_INTENTS, extract_features
from funscene.ontology.tokenization import Tokens, stem_token
from funscene.qa.controls import (
    ControlScorer,
    create_control_query,
    extract_control_features,
    get_control_signature,
)
from funscene.qa.entity_matching import MATCH_SCORE_MARGIN, EntityMatcher
from funscene.qa.grammar import extract_content_words, parse_request, tokenize_utterance
from funscene.qa.implicit_intents import IntentClassifier, count_intent_keywords
from funscene.qa.noun_chains import MAX_SEARCH_CANDIDATES, NounChainResolver, is_passive_subject
from funscene.qa.request import GroundingResult, ParsedRequest, ReferringExpression
from funscene.qa.spatial_modifiers import Scores
from funscene.relations.graph_index import GraphIndex

MIN_SYNONYM_SIMILARITY = 0.72  # between an unknown word and a label; related things reach 0.6
HIGH_INTENT_SCORE = 0.75
IDENTIFYING_AFFORDANCES = {"lint", "eject", "detergent", "oscillate", "channel", "snooze"}

SearchFunction = Callable[[str, list[str]], Scores]


class Grounder:
    def __init__(
        self,
        layout: GraphIndex,
        embedder: Embedder,
        wishes: IntentClassifier,
        search: SearchFunction,
    ) -> None:
        self.layout, self.entity_matcher, self._intent_classifier = (
            layout,
            EntityMatcher(layout),
            wishes,
        )
        self._noun_chain_resolver = NounChainResolver(layout, self.entity_matcher)
        self._embedder, self._search, self._control_scorer = (
            embedder,
            search,
            ControlScorer(embedder),
        )
        known = [
            *self.entity_matcher.vocabulary,
            *((cue,) for wish in IMPLICIT_INTENTS for cue in wish.keywords),
        ]
        self._spellings = sorted(
            {w for words in known for w in words if w.isalpha() and len(w) > 3}
        )

    def tokenize_text(self, text: str) -> Tokens:
        """With the names of things spelled rightly."""
        return tuple(self._correct_spelling(word) for word in tokenize_utterance(text))

    def parse_tokens(self, words: Tokens) -> ParsedRequest:
        return parse_request(words, self.entity_matcher.vocabulary)

    def ground_request(self, request: ParsedRequest) -> GroundingResult:
        found = self._ground_subject_or_intent(request)
        if (
            not found.node_ids
            and not request.subject
            and (owners := self._find_objects_by_affordance(request))
        ):
            subject = [ReferringExpression("", "object", ("it",), ids=owners)]
            return self.ground_subject(replace(request, subject=subject, intent="operate"))
        return found

    def _find_objects_by_affordance(self, request: ParsedRequest) -> list[str]:
        """The objects with a function so rare that it names them: "where does the softener go?"."""
        nodes, wanted = (
            self.layout.nodes,
            extract_features(request.text)[1] & IDENTIFYING_AFFORDANCES,
        )
        return [
            edge.object
            for edge in (self.layout.graph.edges if wanted else ())
            if wanted
            & extract_control_features(
                get_control_signature(edge, nodes[edge.element], nodes[edge.object])
            )[1]
        ]

    def _ground_subject_or_intent(self, request: ParsedRequest) -> GroundingResult:
        if not request.subject and (label := self._find_synonym(request)):
            request = replace(request, subject=[label], is_command=True)
        direct = self.ground_subject(request) if request.subject else None
        if direct and request.is_command and (direct.edges or not is_passive_subject(request)):
            return direct
        lacking = f"no {' '.join(request.unknown)}" if request.unknown else "nothing like that"
        nothing = direct or GroundingResult(request, request.action, missing_entity=lacking)
        if not direct and request.unknown:  # "start the coffee grinder" is no wish for coffee
            last = request.unknown[-1]
            if not (
                any(count_intent_keywords((last,)))
                or any(count_intent_keywords(("the", last)))
                or stem_token(last) in AFFORDANCES_BY_STEM
            ):
                return nothing
        if request.intent != "operate" and not any(count_intent_keywords(request.tokens)):
            return nothing
        heard = self._intent_classifier.classify_utterance(request.text, request.tokens)
        if heard is None or (direct and not heard.has_keyword):
            return nothing
        ways = [
            self.parse_tokens(tokenize_utterance(way)) for way in heard.intent.candidate_commands
        ]
        if direct:
            names = {reference.name for way in ways for reference in way.subject}
            is_named = request.subject[0].name in names
            if direct.edges and not is_named and heard.score < HIGH_INTENT_SCORE:
                return direct
            if is_named:
                ways = [way for way in ways if way.subject[0].name == request.subject[0].name]
                ways = [replace(way, subject=request.subject) for way in ways]
        for way in ways:
            if not direct:
                way.subject[0].landmarks, way.subject[0].spatial_modifiers = (
                    request.landmarks,
                    request.spatial_modifiers,
                )
            found = self.ground_subject(
                replace(request, subject=way.subject, intent="operate"), way
            )
            if found.edges or (found.node_ids and way.subject[-1].role == "element"):
                return found
        if ways and not direct:
            nothing.missing_entity = (
                f"no {ways[0].subject[0].surface_form}, nor anything else for that"
            )
        return nothing

    def ground_subject(
        self, request: ParsedRequest, way: ParsedRequest | None = None
    ) -> GroundingResult:
        """For a request that names its subject. `way` is the usual way to meet its wish."""
        is_plain = request.action == "open" or (request.is_command and request.action != "use")
        reverses = way and way.action == "on" and request.action in ("off", "down")
        action = request.action if way is None or is_plain or reverses else way.action
        found = GroundingResult(request, action)
        scores, implied = self._noun_chain_resolver.resolve_subject(request, found)
        if not scores:
            return found
        found.node_ids = sorted(scores, key=scores.__getitem__, reverse=True)
        found.match_scores, layout = scores, self.layout
        if request.intent in ("locate", "count"):
            return found
        reach = (
            scores
            if layout.nodes[found.node_ids[0]].kind == "element"
            else self.entity_matcher.expand_to_parts(scores)
        )
        edges = list(
            {id(e): e for node_id in reach for e in layout.edges_by_node[node_id]}.values()
        )
        signatures = [
            get_control_signature(e, layout.nodes[e.element], layout.nodes[e.object]) for e in edges
        ]
        is_task = request.intent == "operate"
        asked = create_control_query(
            request.text,
            action if is_task else "use",
            request.non_entity_tokens + implied,
            way.non_entity_tokens if way else (),
        )
        distinct = list(dict.fromkeys(signatures))
        if (
            is_task
            and distinct
            and not way
            and (function := self._control_scorer.find_missing_affordance(asked, distinct))
        ):
            name = layout.nodes[found.node_ids[0]].label
            return GroundingResult(
                request, action, missing_entity=f"the {name}, but no {function} control for it"
            )
        merits = self._control_scorer.score_controls(asked, distinct)
        surest = scores[found.node_ids[0]] - MATCH_SCORE_MARGIN
        weights = {n: 3 * fit + 2 * (fit >= surest) for n, fit in reach.items()}
        fits = {
            index: (weights[edge.element] if edge.element in weights else weights[edge.object])
            + merits[each]
            for index, (edge, each) in enumerate(zip(edges, signatures, strict=True))
            if each in merits
        }
        order = sorted(fits, key=lambda n: -fits[n] - edges[n].confidence / 2)
        best = order[:MAX_SEARCH_CANDIDATES]
        # Words that nothing above has used may be in a node's description.
        unused = [
            w
            for w in extract_content_words(" ".join(request.non_entity_tokens))
            if stem_token(w) not in AFFORDANCES_BY_STEM
        ]
        if len(best) > 1 and is_task and unused and way is None:
            similar = self._search(request.text, list({edges[n].element for n in best}))
            best.sort(
                key=lambda n: (
                    -fits[n] - edges[n].confidence / 2 - similar.get(edges[n].element, 0) / 10
                )
            )
        found.edges = [edges[n] for n in best + order[MAX_SEARCH_CANDIDATES:]]
        found.tied_edge_count = sum(fits[n] > fits[best[0]] - 0.02 for n in order)
        return found

    def _find_synonym(self, request: ParsedRequest) -> ReferringExpression | None:
        """For words that neither the lexicon nor the scene uses: a label that means the same."""
        labels = list(self.entity_matcher.by_label)
        if not (request.unknown and labels) or any(count_intent_keywords(request.unknown[-1:])):
            return None
        vectors = self._embedder(
            [" ".join(request.unknown), *(label for label, _ in labels[:2000])]
        )
        similarity = vectors[1:] @ vectors[0]
        if similarity.max() < MIN_SYNONYM_SIMILARITY:
            return None
        label = labels[similarity.argmax()]
        return ReferringExpression(
            "", label[1], request.unknown, ids=self.entity_matcher.by_label[label]
        )

    def _correct_spelling(self, word: str) -> str:
        if len(word) < 5 or not word.isalpha() or self._embedder.is_in_vocabulary(word):
            return word
        alike = [each for each in self._spellings if each[0] == word[0]]
        close = get_close_matches(word, alike, 1, 0.8)
        # One that only extends the other is another word: "wattage", not "watt".
        is_slip = (
            close
            and abs(len(close[0]) - len(word)) <= 1
            and stem_token(word) not in AFFORDANCES_BY_STEM
        )
        return close[0] if is_slip else word
