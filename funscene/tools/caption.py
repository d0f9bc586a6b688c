"""The `caption` tool: describes nodes from measurements and, if there is one, a vision model."""

from pydantic import BaseModel, Field

from funscene.perception.captioning import caption_nodes, compose_descriptions
from funscene.prompts.replies import Caption
from funscene.scene.graph import Node
from funscene.tools.workspace import Workspace


class CaptionRequest(BaseModel, extra="forbid"):
    """Have a vision model say what nodes are. This changes no label and removes no node.

    `suggested_label` is its name for a node, where that differs from the label.
    """

    nodes: list[str] = Field(
        [],
        description="Ids of nodes or tentative nodes. Empty means every node without a caption.",
    )


class CaptionRow(BaseModel):
    """One node's caption. The optional fields come from a vision model."""

    id: str
    label: str
    description: str
    suggested_label: str | None = None  # Set only if it differs from `label`.
    is_real: bool | None = None


class CaptionResult(BaseModel):
    """A row for each requested node that still exists."""

    captions: list[CaptionRow]


def run_caption_tool(workspace: Workspace, request: CaptionRequest) -> CaptionResult:
    """Caption the nodes of `request` that have no caption, and update every node's description."""
    state = workspace.require_perception()
    graph = workspace.graph
    node_ids = request.nodes or [
        node.id for node in graph.nodes if node.id not in workspace.captions
    ]
    # A `fuse` call earlier in the same turn may have merged an id, which the policy could not know.
    merged_ids = state.object_map.get_merged_ids()
    existing_ids = dict.fromkeys(node_id for node_id in node_ids if node_id not in merged_ids)
    nodes = workspace.resolve_nodes(existing_ids, include_tentative=True)

    new_nodes = [node for node in nodes if node.id not in workspace.captions]
    if workspace.llm is None:
        workspace.captions |= dict.fromkeys(node.id for node in new_nodes)
    else:
        workspace.captions |= caption_nodes(
            new_nodes,
            graph,
            state.frames.load_frame,
            workspace.llm,
            workspace.schedule,
            workspace.progress,
        )
    descriptions = compose_descriptions(graph, workspace.captions)
    workspace.set_nodes(
        [node.model_copy(update={"description": descriptions[node.id]}) for node in graph.nodes]
    )
    return CaptionResult(
        captions=[
            _create_row(node, workspace.captions[node.id], descriptions.get(node.id, ""))
            for node in nodes
        ]
    )


def _create_row(node: Node, caption: Caption | None, measured_description: str) -> CaptionRow:
    if caption is None:
        return CaptionRow(id=node.id, label=node.label, description=measured_description)
    return CaptionRow(
        id=node.id,
        label=node.label,
        description=caption.description,
        suggested_label=None if caption.label.lower() == node.label else caption.label,
        is_real=caption.is_real,
    )
