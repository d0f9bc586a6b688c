"""Derives the finished graph from the linked one: cabinets, descriptions, views and edit replay."""

from collections.abc import Mapping
from dataclasses import dataclass

from funscene.perception.captioning import compose_descriptions
from funscene.perception.fusion.object_map import ObjectMap
from funscene.perception.node_crops import select_stored_views
from funscene.prompts.replies import Caption
from funscene.scene.edits import Edit
from funscene.scene.graph import Node, SceneGraph
from funscene.store.edit_replay import apply_edit_log


@dataclass(frozen=True)
class FinalizedGraph:
    """The output of finalization, which the scene writer serializes."""

    graph: SceneGraph  # With the edit log applied.
    # The nodes before any edit. Their crops and points are stored, so that edits can be undone.
    unedited_nodes: list[Node]
    cabinets: list[Node]  # The nodes that finalization added.


def finalize_scanned_graph(
    graph: SceneGraph,
    object_map: ObjectMap,
    captions: Mapping[str, Caption | None],
    edit_log: list[Edit],
) -> FinalizedGraph:
    """Finalize a `graph` whose nodes came from `object_map`. No argument is modified.

    Adds the cabinets, describes each node now that its parent is known, keeps each node's best
    views with their crop paths, and replays `edit_log`. `captions` is by node id.
    """
    nodes, cabinets = object_map.infer_cabinets(graph.nodes)
    graph = graph.model_copy(update={"nodes": nodes + cabinets})
    descriptions = compose_descriptions(graph, captions)
    nodes = [
        node.model_copy(
            update={"description": descriptions[node.id], "views": select_stored_views(node)}
        )
        for node in graph.nodes
    ]
    graph = graph.model_copy(update={"nodes": nodes})
    return FinalizedGraph(apply_edit_log(graph, edit_log), nodes, cabinets)


def finalize_imported_graph(graph: SceneGraph, edit_log: list[Edit]) -> FinalizedGraph:
    """Describe the nodes of `graph` that have no description, and replay `edit_log` on a copy."""
    descriptions = compose_descriptions(graph, {})
    nodes = [
        node.model_copy(update={"description": node.description or descriptions[node.id]})
        for node in graph.nodes
    ]
    graph = graph.model_copy(update={"nodes": nodes})
    return FinalizedGraph(apply_edit_log(graph, edit_log), nodes, cabinets=[])
