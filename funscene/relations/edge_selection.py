"""Selects edges from proposals, greedily in descending order of confidence."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
from pydantic import BaseModel

from funscene.relations.belief_propagation import EdgeKind, Proposal
from funscene.scene.graph import Edge, SceneGraph

# The remote threshold is low because a robot can test an unlikely switch at little cost.
MIN_CONFIDENCE = {"local": 0.3, "remote": 0.08}
MAX_EDGES_PER_ELEMENT = {"local": 1, "remote": 5}
MIN_REPORTED_SCORE_DROP = 0.1


class ProposalResult(BaseModel):
    """The outcome of one proposal."""

    edge: str | None = None  # The new edge's id, or None if the proposal was dropped.
    element: str
    object: str
    confidence: float
    adjustment: str | None = None  # Why the proposal was dropped, or its score lowered.


def select_edges(
    graph: SceneGraph, proposals: Sequence[Proposal], confidences: np.ndarray, kind: EdgeKind
) -> tuple[list[Edge], list[ProposalResult]]:
    """Return the edges of `graph` with its inferred edges of `kind` replaced, and the outcomes.

    `confidences` (N,) holds the joint confidence of each of `proposals`. Edges that were imported,
    asserted by a user or verified by a robot are kept, and their elements get no further edge.
    """
    edges = [edge for edge in graph.edges if edge.kind != kind or edge.source != "inferred"]
    used_ids = {edge.id for edge in edges} | {node.id for node in graph.nodes}
    new_ids = (edge_id for number in count(1) if (edge_id := f"e{number}") not in used_ids)
    linked_element_ids = {edge.element for edge in edges if edge.kind in (kind, "local")}
    targets_by_element: dict[str, list[str]] = defaultdict(list)

    results = []
    for index in np.argsort(-confidences, kind="stable"):
        proposal = proposals[index]
        confidence = round(float(confidences[index]), 3)
        targets = targets_by_element[proposal.element]
        result = ProposalResult(
            element=proposal.element, object=proposal.object, confidence=confidence
        )
        results.append(result)
        if proposal.element in linked_element_ids:
            result.adjustment = "dropped: this element already has an edge"
        elif len(targets) >= MAX_EDGES_PER_ELEMENT[kind]:
            result.adjustment = f"dropped in favour of {', '.join(targets)}"
        elif confidence < MIN_CONFIDENCE[kind]:
            result.adjustment = f"dropped: its confidence is below {MIN_CONFIDENCE[kind]}"
        else:
            if proposal.score - confidence > MIN_REPORTED_SCORE_DROP:
                result.adjustment = f"lowered from {proposal.score:.2f} by competing proposals"
            result.edge = next(new_ids)
            targets.append(proposal.object)
            edges.append(
                Edge(
                    id=result.edge,
                    element=proposal.element,
                    object=proposal.object,
                    relation=proposal.relation,
                    kind=kind,
                    confidence=confidence,
                    source="inferred",
                    evidence=proposal.evidence or None,
                )
            )
    return edges, results


def sample_random_confidences(proposals: Sequence[Proposal]) -> np.ndarray:
    """Return (N,) confidences that keep one random target per element, ignoring the scores.

    This is the paper's "confidence" ablation for remote edges. The element's id seeds the choice.
    """
    indices_by_element = defaultdict(list)
    for index, proposal in enumerate(proposals):
        if proposal.score > 0:
            indices_by_element[proposal.element].append(index)
    confidences = np.zeros(len(proposals))
    for element_id, indices in indices_by_element.items():
        chosen_index = random.Random(element_id).choice(indices)
        confidences[chosen_index] = max(1 / len(indices), MIN_CONFIDENCE["remote"])
    return confidences
