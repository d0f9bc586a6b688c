"""Interactive perception: converts what a robot observed during a task into graph edits."""

from collections.abc import Mapping

from funscene.relations.graph_index import GraphIndex
from funscene.robot.observers import StateChange
from funscene.scene.edits import Edit
from funscene.scene.graph import Motion, Node, Vector
from funscene.store.edit_replay import create_edit

# Once an element has a verified edge, its inferred edges below this confidence are not observed.
MIN_OBSERVED_CONFIDENCE = 0.1
# A probed direction is lateral if its absolute cosine with the element's normal is below this.
MAX_LATERAL_COSINE = 0.5


def list_nodes_to_observe(graph_index: GraphIndex, element_id: str) -> list[Node]:
    """Return the objects of the remote edges of `element_id`, or none if its wiring is known."""
    edges = [edge for edge in graph_index.edges_by_node[element_id] if edge.kind == "remote"]
    inferred_confidences = [edge.confidence for edge in edges if edge.source == "inferred"]
    if not inferred_confidences:
        return []
    has_verified_edge = any(edge.source in ("told", "tried") for edge in edges)
    if has_verified_edge and max(inferred_confidences) < MIN_OBSERVED_CONFIDENCE:
        return []
    return [graph_index.nodes[edge.object] for edge in edges]


def create_wiring_edits(
    graph_index: GraphIndex, element_id: str, changes: Mapping[str, StateChange]
) -> list[Edit]:
    """Link `element_id` to each object that changed in `changes`, and unlink it from the others.

    If nothing changed there are no edits, because the cause may be a failed bulb.
    """
    nodes = graph_index.nodes
    element = nodes[element_id]
    changed_ids = [node_id for node_id, change in changes.items() if change != "same"]
    candidate_ids = {edge.object for edge in graph_index.edges_by_node[element_id]}
    is_exclusive = len(changed_ids) == 1 and candidate_ids <= changes.keys()
    edits = [
        create_edit("link", [element, nodes[node_id]], only=is_exclusive, robot_verified=True)
        for node_id in changed_ids
    ]
    if changed_ids and not is_exclusive:
        edits += [
            create_edit("unlink", [element, nodes[node_id]], robot_verified=True)
            for node_id in sorted(changes.keys() - changed_ids)
        ]
    return edits


def create_motion_edits(
    graph_index: GraphIndex, element_id: str, probed_direction: Vector
) -> list[Edit]:
    """Mark the parent of `element_id` as sliding, if the unit `probed_direction` is lateral."""
    parent_id = graph_index.parent_ids.get(element_id)
    if (
        parent_id
        and abs(graph_index.get_normal(element_id) @ probed_direction) < MAX_LATERAL_COSINE
    ):
        parent = graph_index.nodes[parent_id]
        motion = Motion(type="slide", axis=probed_direction, origin=parent.center)
        return [create_edit("move", [parent], motion=motion, robot_verified=True)]
    return []
