"""Expands a proposal about a pair of labels into proposals about the nodes with those labels."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from funscene.ontology.categories import RelationRule
from funscene.prompts.replies import Score
from funscene.relations.belief_propagation import MAX_ODDS, EdgeKind, Proposal, Relation
from funscene.relations.candidates import Candidates
from funscene.relations.node_rows import NodeRow
from funscene.relations.scoring import propose_local_edges, propose_remote_edges
from funscene.scene.errors import RequestError

DEFAULT_REACH_M = {"local": 0.07, "remote": 3.0}


class LabelProposal(BaseModel, extra="forbid"):
    """A relation between any element and any object with these labels."""

    element_label: str
    object_label: str
    relation: Relation
    score: Score = Field(description="For a pair of these labels with no gap between them.")
    reach_m: float | None = Field(
        None,
        ge=0.01,
        le=50,
        description="The gap at which the odds fall to a third: 0.07 for a handle on a door (the "
        "local default), 0.25 for a tap behind a sink, 1 for a cord, 3 for a wall switch (the "
        "remote default).",
    )


def expand_label_proposals(
    label_proposals: Sequence[LabelProposal], candidates: Candidates, kind: EdgeKind
) -> tuple[list[Proposal], list[str]]:
    """Return the proposals of `kind` that `label_proposals` imply among `candidates`.

    Also returns the id of every element whose label is named, even if it gets no proposal. Raises
    `RequestError` for a label that no candidate has.
    """
    rules = {}
    for proposal in label_proposals:
        _validate_label(proposal.element_label, candidates.elements)
        _validate_label(proposal.object_label, candidates.objects)
        rules[proposal.element_label, proposal.object_label] = RelationRule(
            elements=[proposal.element_label],
            objects=[proposal.object_label],
            relation=proposal.relation,
            odds=min(proposal.score / max(1 - proposal.score, 1e-9), MAX_ODDS),
            reach_m=proposal.reach_m or DEFAULT_REACH_M[kind],
        )
    if not rules:
        return [], []

    def find_rule(element_label: str, object_label: str) -> RelationRule | None:
        return rules.get((element_label, object_label))

    propose_edges = propose_local_edges if kind == "local" else propose_remote_edges
    element_labels = {proposal.element_label for proposal in label_proposals}
    element_ids = [row.id for row in candidates.elements if row.label in element_labels]
    return propose_edges(candidates, find_rule), element_ids


def _validate_label(label: str, rows: Sequence[NodeRow]) -> None:
    labels = {row.label for row in rows}
    if label not in labels:
        raise RequestError(
            f"The label {label!r} is not one of {sorted(labels)}. Nothing was linked."
        )
