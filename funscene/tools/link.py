"""The `link` tool: takes edge proposals from any policy, and infers the edges jointly."""

from pydantic import BaseModel, Field

from funscene.relations.belief_propagation import EdgeKind, Proposal
from funscene.relations.edge_selection import ProposalResult
from funscene.relations.label_proposals import LabelProposal, expand_label_proposals
from funscene.relations.linking import link_elements
from funscene.tools.workspace import Workspace


class LinkRequest(BaseModel, extra="forbid"):
    """Propose edges, all in one call; the state ends once every element is decided.

    A solver weighs competing proposals: those that share an element, or that would supply one
    object the same resource. It drops local edges that end below 0.3, and remote ones below 0.08.
    """

    by_type: list[LabelProposal] = Field(
        [], description="Each applies to every pair with these exact labels, scored by its gap."
    )
    proposals: list[Proposal] = Field([], description="Single pairs; they override by_type.")
    no_edge: list[str] = Field([], description="Ids of elements that get no edge in this state.")


class LinkResult(BaseModel):
    """The outcome of every proposal of this state, including those of earlier calls."""

    outcomes: list[ProposalResult]


def run_link_tool(workspace: Workspace, request: LinkRequest, kind: EdgeKind) -> LinkResult:
    """Record the proposals of `request`, and replace the graph's inferred edges of `kind`."""
    expanded_proposals, covered_ids = expand_label_proposals(
        request.by_type, workspace.get_candidates(kind), kind
    )
    excluded_ids = {node.id for node in workspace.resolve_nodes(request.no_edge)}
    proposals = [
        *(proposal for proposal in expanded_proposals if proposal.element not in excluded_ids),
        *request.proposals,
    ]
    element_ids = [proposal.element for proposal in proposals]
    workspace.resolve_nodes([*element_ids, *(proposal.object for proposal in proposals)])

    update = link_elements(
        workspace.graph,
        kind,
        workspace.proposals,
        proposals,
        excluded_ids,
        workspace.get_label_matches(),
        workspace.schedule,
    )

    workspace.graph = workspace.graph.model_copy(update={"edges": update.edges})
    workspace.proposals = update.proposals
    workspace.decided_elements |= {
        (kind, element_id) for element_id in [*covered_ids, *excluded_ids, *element_ids]
    }
    workspace.trace.current_span.nodes += [result.edge for result in update.results if result.edge]
    return LinkResult(outcomes=update.results)
