"""Infers a graph's edges from the proposals that a policy has accumulated."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from funscene.relations.belief_propagation import EdgeKind, Proposal, compute_joint_confidences
from funscene.relations.candidates import MAX_CONTACT_GAP_M, MAX_LOCAL_GAP_M
from funscene.relations.edge_selection import (
    ProposalResult,
    sample_random_confidences,
    select_edges,
)
from funscene.scene.errors import RequestError
from funscene.scene.graph import Edge, SceneGraph
from funscene.scene.schedule import BuildSchedule

GAP_ROUNDING_TOLERANCE_M = 0.001

type ProposalKey = tuple[EdgeKind, str, str]  # The edge kind, the element id and the object id.


@dataclass(frozen=True)
class LinkUpdate:
    """The output of `link_elements`."""

    edges: list[Edge]  # Every edge of the graph.
    proposals: dict[ProposalKey, Proposal]  # Every proposal so far.
    results: list[ProposalResult]


def link_elements(
    graph: SceneGraph,
    kind: EdgeKind,
    previous_proposals: Mapping[ProposalKey, Proposal],
    new_proposals: Sequence[Proposal],
    withdrawn_element_ids: Collection[str],
    label_matches: Mapping[str, str],
    schedule: BuildSchedule,
) -> LinkUpdate:
    """Add `new_proposals` to `previous_proposals`, and infer all edges of `kind` again.

    Previous proposals for `withdrawn_element_ids` are removed first. `label_matches` is the output
    of `match_labels_by_embedding`. Unless `schedule.links_sequentially`, both kinds are inferred,
    and each proposal's gap decides its kind. Raises `RequestError` for an impossible proposal.
    """
    kinds: list[EdgeKind] = [kind] if schedule.links_sequentially else ["local", "remote"]
    proposals = {
        key: proposal
        for key, proposal in previous_proposals.items()
        if key[0] not in kinds or proposal.element not in withdrawn_element_ids
    }
    gaps_m = _measure_gaps_m(graph, new_proposals, kind)
    for proposal, gap_m in zip(new_proposals, gaps_m, strict=True):
        proposal_kind = kind
        if not schedule.links_sequentially:
            proposal_kind = "local" if gap_m <= MAX_CONTACT_GAP_M else "remote"
        proposals[proposal_kind, proposal.element, proposal.object] = proposal

    labels = {node.id: label_matches.get(node.label, node.label) for node in graph.nodes}
    results = []
    for edge_kind in kinds:
        kind_proposals = [proposal for key, proposal in proposals.items() if key[0] == edge_kind]
        if edge_kind == "remote" and not schedule.scores_remote_edges:
            confidences = sample_random_confidences(kind_proposals)
        else:
            confidences = compute_joint_confidences(kind_proposals, edge_kind, labels)
        edges, kind_results = select_edges(graph, kind_proposals, confidences, edge_kind)
        graph = graph.model_copy(update={"edges": edges})
        results += kind_results
    return LinkUpdate(graph.edges, proposals, results)


def _measure_gaps_m(
    graph: SceneGraph, proposals: Sequence[Proposal], kind: EdgeKind
) -> list[float]:
    """Return each proposal's gap, after validating its node kinds and, if local, the gap itself."""
    nodes = {node.id: node for node in graph.nodes}
    object_ids = {proposal.object for proposal in proposals}
    boxes = {object_id: nodes[object_id].to_box() for object_id in object_ids}
    gaps_m = []
    for proposal in proposals:
        element = nodes[proposal.element]
        target = nodes[proposal.object]
        if (element.kind, target.kind) != ("element", "object"):
            raise RequestError(
                f"An edge runs from an element to an object, but {element.id} is an "
                f"{element.kind} and {target.id} an {target.kind}. Nothing was linked."
            )
        gap_m = float(boxes[target.id].compute_distance(element.center))
        if kind == "local" and gap_m > MAX_LOCAL_GAP_M + GAP_ROUNDING_TOLERANCE_M:
            raise RequestError(
                f"{element.id} is {gap_m:.2f} m from {target.id}, and the maximum for a local edge "
                f"is {MAX_LOCAL_GAP_M} m. Nothing was linked."
            )
        gaps_m.append(gap_m)
    return gaps_m
