"""Template descriptions of nodes from their label, color, size, height, parent and neighbors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from funscene.ontology.categories import get_category
from funscene.relations.node_rows import compute_upright_size
from funscene.relations.stacks_and_rows import ORDINALS, find_stacks_and_rows
from funscene.scene.geometry import compute_facing_axes, find_nearby_pairs
from funscene.scene.graph import Node, SceneGraph

MAX_LANDMARK_DISTANCE_M = 1.5
# Only these families are described by color. Glass, steel and screens show the colors of other
# objects.
COLORED_FAMILIES = {"front", "appliance", "light"}


def describe_nodes(graph: SceneGraph) -> dict[str, str]:
    """Return a description of each node of `graph`, by node id.

    For example: "horizontal bar handle on the red drawer, second from the top, 12 x 2 cm".
    """
    up = graph.unit_up
    nodes = {node.id: node for node in graph.nodes}
    parents = {edge.element: nodes[edge.object] for edge in graph.edges if edge.kind == "local"}
    sibling_groups = defaultdict(list)  # nodes with the same label and parent
    for node in graph.nodes:
        parent_id = parents[node.id].id if node.id in parents else None
        sibling_groups[node.label, parent_id].append(node)
    positions: dict[str, str] = {}
    for siblings in sibling_groups.values():
        positions |= _describe_ordinal_positions(siblings, up)
    landmarks = _find_nearest_landmarks(graph.nodes)

    descriptions = {}
    for node in graph.nodes:
        phrases = [_format_noun_phrase(node, up)]
        if node.id in positions:
            phrases[0] += f" ({positions[node.id]})"
        if parent := parents.get(node.id):
            phrases[0] += f" on the {_format_noun_phrase(parent, up)}"
            if parent.id in positions:
                phrases.append(positions[parent.id])
        subject = parent or node
        if (landmark := landmarks.get(subject.id)) and landmark is not parent:
            phrases.append(_describe_relative_position(subject, landmark, up))
        width, height, _ = compute_upright_size(node, up)
        phrases.append(f"{width * 100:.0f} x {height * 100:.0f} cm")
        if graph.floor is not None:
            phrases.append(f"{node.center @ up - graph.floor:.2f} m above the floor")
        descriptions[node.id] = ", ".join(phrases)
    return descriptions


def _format_noun_phrase(node: Node, up: np.ndarray) -> str:
    """Return the node's label, preceded by its color and handle shape where they apply."""
    is_colored = get_category(node.label, node.kind).family in COLORED_FAMILIES
    words = [node.colour if is_colored else None, _describe_handle_shape(node, up), node.label]
    return " ".join(filter(None, words))


def _describe_handle_shape(node: Node, up: np.ndarray) -> str | None:
    width, height, _ = compute_upright_size(node, up)
    if node.label != "handle" or max(width, height) < max(0.07, 2 * min(width, height)):
        return None
    return "horizontal bar" if width > height else "vertical bar"


def _describe_ordinal_positions(siblings: Sequence[Node], up: np.ndarray) -> dict[str, str]:
    """Return, by node id, each node's position in its stack and row, as seen from the front."""
    if len(siblings) < 2:
        return {}
    centers = np.array([node.center for node in siblings])
    sizes = np.array([compute_upright_size(node, up) for node in siblings])
    normals = np.array([node.normal or (0, 0, 0) for node in siblings], float)
    phrases = defaultdict(list)
    stacks, rows = find_stacks_and_rows(centers, sizes, normals, up, siblings[0].kind)
    for groups, is_stack in ((stacks, True), (rows, False)):
        for indices in groups:
            if not 1 < len(indices) <= len(ORDINALS):
                continue
            direction = -up if is_stack else compute_facing_axes(normals[indices[0]], up)[:, 0]
            ordered_indices = sorted(indices, key=lambda index: centers[index] @ direction)
            for rank, index in enumerate(ordered_indices):
                phrase = _format_ordinal_position(rank, len(indices), is_stack=is_stack)
                phrases[siblings[index].id].append(phrase)
    return {node_id: ", ".join(node_phrases) for node_id, node_phrases in phrases.items()}


def _format_ordinal_position(rank: int, count: int, *, is_stack: bool) -> str:
    """Format the zero-based `rank`, counted from the top of a stack or the left of a row."""
    if rank == 0:
        return "at the top" if is_stack else "on the left"
    if rank == count - 1:
        return "at the bottom" if is_stack else "on the right"
    return f"{ORDINALS[rank]} from the {'top' if is_stack else 'left'}"


def _find_nearest_landmarks(nodes: Sequence[Node]) -> dict[str, Node]:
    """Return, by node id, the nearest object with another label that the node is not part of.

    Panels and cabinets are not used as landmarks.
    """
    landmarks = [
        node
        for node in nodes
        if node.kind == "object"
        and get_category(node.label, "object").family not in ("front", "cabinet")
    ]
    pairs = find_nearby_pairs(
        [node.center for node in nodes],
        [landmark.to_box() for landmark in landmarks],
        MAX_LANDMARK_DISTANCE_M,
    )
    nearest: dict[str, tuple[float, Node]] = {}
    for node_index, landmark_index, distance_m in pairs:
        node, landmark = nodes[node_index], landmarks[landmark_index]
        if landmark.label == node.label or landmark.id == node.part_of:
            continue
        if node.id not in nearest or distance_m < nearest[node.id][0]:
            nearest[node.id] = distance_m, landmark
    return {node_id: landmark for node_id, (_, landmark) in nearest.items()}


def _describe_relative_position(node: Node, landmark: Node, up: np.ndarray) -> str:
    offset = np.subtract(node.center, landmark.center)
    vertical_m = offset @ up
    horizontal_m = np.linalg.norm(offset - vertical_m * up)
    width, height, _ = compute_upright_size(landmark, up)
    if horizontal_m < width / 2 + 0.1 and abs(vertical_m) > height / 2:
        return f"{'above' if vertical_m > 0 else 'below'} the {landmark.label}"
    if horizontal_m < 0.9:
        return f"near the {landmark.label}"
    return f"{horizontal_m:.1f} m from the {landmark.label}"
