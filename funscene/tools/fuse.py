"""The `fuse` tool: fuses observations into nodes, and applies a policy's corrections."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from funscene.perception.fusion.review_candidates import (
    find_ids_without_parts,
    find_partially_observed_ids,
    rank_tentative_nodes,
)
from funscene.prompts.replies import Label
from funscene.relations.node_rows import NodeRow, build_node_rows
from funscene.scene.errors import RequestError
from funscene.tools.workspace import Workspace


class NodeRename(BaseModel, extra="forbid"):
    """A new label for a node."""

    node: str
    label: Label = Field(description="A short plain name, such as 'drawer' or 'light switch'.")


class FuseRequest(BaseModel, extra="forbid"):
    """Fuse the detections into 3D nodes, and apply your corrections.

    It lists only the nodes and tentative nodes that are new or changed since its last call.
    """

    reject: list[str] = Field([], description="Ids of false positives: nodes that are not real.")
    accept: list[str] = Field([], description="Ids of tentative nodes that are real.")
    merge: list[list[str]] = Field([], description="Groups of ids that are the same instance.")
    rename: list[NodeRename] = []


class FuseResult(BaseModel):
    """The changes since the last `fuse` call, and the nodes that are worth re-detecting."""

    nodes: list[NodeRow]
    tentative: list[NodeRow]  # Too little evidence to be in the graph, unless accepted.
    removed: list[str]  # No longer in either list: rejected, merged into another, or refuted.
    partially_observed: list[str]  # Elements that were detected once, or always truncated.
    without_parts: list[str]  # Objects that should have an element, and have none.


def run_fuse_tool(workspace: Workspace, request: FuseRequest) -> FuseResult:
    """Apply the corrections of `request`, fuse the queued observations, and replace the nodes."""
    state = workspace.require_perception()
    corrected_ids = _validate_request(workspace, request)
    labels = {rename.node: rename.label.lower() for rename in request.rename}
    state.object_map.apply_corrections(request.merge, request.accept, request.reject, labels)
    for result in state.unfused_results:
        state.object_map.add_observations(result.observations, result.fixed_vocabulary_labels)
    state.unfused_results.clear()
    nodes, state.tentative_nodes = state.object_map.extract_nodes()

    changed_ids = {node.id for node in workspace.graph.nodes} ^ {node.id for node in nodes}
    workspace.trace.current_span.nodes = sorted({*corrected_ids, *changed_ids})
    workspace.set_nodes(nodes)
    return _report_changes(workspace)


def _validate_request(workspace: Workspace, request: FuseRequest) -> list[str]:
    """Return the ids that `request` names. It runs first, so an invalid request changes nothing."""
    merged_ids = [node_id for group in request.merge for node_id in group]
    renamed_ids = [rename.node for rename in request.rename]
    node_ids = [*request.reject, *request.accept, *merged_ids, *renamed_ids]
    # A rejected node is in neither the graph nor the tentative nodes, but it can still be accepted.
    reviewed_ids = workspace.require_perception().object_map.get_reviewed_ids()
    workspace.resolve_nodes(
        [node_id for node_id in node_ids if node_id not in reviewed_ids], include_tentative=True
    )
    if len(set(merged_ids)) < len(merged_ids) or any(len(group) < 2 for group in request.merge):
        raise RequestError("Each group in `merge` needs two or more ids, and no id may repeat.")
    return node_ids


def _report_changes(workspace: Workspace) -> FuseResult:
    state = workspace.require_perception()
    graph = workspace.graph
    tentative_nodes = rank_tentative_nodes(state.tentative_nodes, state.requested_categories)
    rows = {row.id: row for row in build_node_rows(graph, graph.nodes)}
    tentative_rows = {row.id: row for row in build_node_rows(graph, tentative_nodes)}
    result = FuseResult(
        nodes=_select_changed_rows(rows, state.reported_nodes),
        tentative=_select_changed_rows(tentative_rows, state.reported_tentative_nodes),
        removed=[
            node_id
            for node_id in state.reported_nodes | state.reported_tentative_nodes
            if node_id not in rows and node_id not in tentative_rows
        ],
        partially_observed=find_partially_observed_ids(graph.nodes, state.object_map.get_tracks()),
        without_parts=find_ids_without_parts(graph.nodes),
    )
    state.reported_nodes = rows
    state.reported_tentative_nodes = tentative_rows
    return result


def _select_changed_rows(
    rows: Mapping[str, NodeRow], previous_rows: Mapping[str, NodeRow]
) -> list[NodeRow]:
    return [row for node_id, row in rows.items() if previous_rows.get(node_id) != row]
