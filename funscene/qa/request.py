"""The data types for a parsed request and its grounding result."""

from dataclasses import dataclass, field
from typing import Literal

from funscene.ontology.categories import Role
from funscene.ontology.tokenization import Tokens
from funscene.scene.graph import Edge
from funscene.scene.plan import Action

Intent = Literal["operate", "locate", "count", "purpose", "list"]
Relation = Literal["near", "nearest", "far", "above", "below", "left", "right", "opposite"]


@dataclass
class ReferringExpression:
    """A noun phrase, such as "the second blue drawer from the top, under the sink"."""

    name: str  # of the thing in the lexicon; empty for "it" and "one"
    role: Role
    tokens: Tokens  # as they were said
    modifiers: Tokens = ()
    spatial_modifiers: list[str] = field(default_factory=list)  # "top", "second", "largest"
    is_position_negated: bool = False  # "not the top one"
    landmarks: list[tuple[Relation, list[ReferringExpression]]] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # when the very nodes are known
    is_demonstrative: bool = False  # "this switch"

    @property
    def surface_form(self) -> str:
        return " ".join(self.tokens)


@dataclass
class ParsedRequest:
    text: str
    tokens: Tokens
    intent: Intent
    action: Action
    subject: list[ReferringExpression]  # owners first: the oven, its door, the door's handle
    is_command: bool  # the subject is what a verb acts on, and not merely named
    landmarks: list[tuple[Relation, list[ReferringExpression]]]  # of no subject: "dark by the sink"
    spatial_modifiers: list[str]  # of no subject: "the left one"
    non_entity_tokens: Tokens  # the words that name no thing
    unknown: Tokens  # what a verb acts on, when that is no known thing
    unresolved_landmark: str  # "next to the piano", where a piano is unknown


@dataclass
class GroundingResult:
    request: ParsedRequest
    action: Action
    node_ids: list[str] = field(default_factory=list)  # the nodes that were meant, best first
    match_scores: dict[str, float] = field(default_factory=dict)  # of each of them
    edges: list[Edge] = field(default_factory=list)  # that do what was asked, best first
    tied_edge_count: int = 0  # how many of the first edges fit the words equally well
    missing_entity: str = ""  # what was not found
    caveat: str = ""
