"""The spatial filter: the element-object pairs that a policy considers, with their measurements."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from funscene.ontology.categories import get_category
from funscene.relations.belief_propagation import EdgeKind
from funscene.relations.node_rows import NodeRow, build_node_rows
from funscene.scene.geometry import find_nearby_pairs
from funscene.scene.graph import Edge, Node, SceneGraph

MAX_LOCAL_GAP_M = 0.5  # A flush plate can be this far from its toilet.
MAX_CONTACT_GAP_M = 0.15  # Within this gap, a policy must decide whether the pair is a local edge.
MAX_REMOTE_GAP_M = 6.0
MAX_NEAREST_OBJECTS = 8  # Per element.
MAX_LOCAL_CANDIDATES = 6  # Per element.


class CandidatePair(BaseModel):
    """An element and a nearby object, by id."""

    element: str
    object: str
    gap_m: float  # From the element's center to the object's box.
    inset_m: (
        float  # The distance inside the outline of the object's largest face; negative outside.
    )


class Candidates(BaseModel):
    """The nodes that a linking phase considers. Serialized, it is that phase's first message."""

    elements: list[NodeRow]
    objects: list[NodeRow]
    pairs: list[CandidatePair] | None = None  # For local edges.
    gaps_m: dict[str, dict[str, float]] | None = None  # For remote edges: the nearest objects.
    has_images: bool = False
    label_matches: dict[str, str] | None = None  # The nearest category of each unlisted label.


def find_candidates(graph: SceneGraph) -> Candidates:
    """Return every element and object of `graph`, and each element's nearest local pairs.

    The result does not depend on the edges. `filter_candidates` applies them.
    """
    elements = [node for node in graph.nodes if node.kind == "element"]
    objects = [node for node in graph.nodes if node.kind == "object"]
    return Candidates(
        elements=build_node_rows(graph, elements),
        objects=build_node_rows(graph, objects),
        pairs=_find_local_pairs(elements, objects),
    )


def filter_candidates(candidates: Candidates, edges: Sequence[Edge], kind: EdgeKind) -> Candidates:
    """Return the `candidates` that remain for edges of `kind`, given the existing `edges`.

    An element with an edge that was not inferred is removed. For remote edges, so is an element
    with a local edge, and there are no `pairs`.
    """
    linked_ids = {
        edge.element
        for edge in edges
        if edge.source != "inferred" or (edge.kind == "local" and kind == "remote")
    }
    pairs = None
    if kind == "local":
        pairs = [pair for pair in candidates.pairs or [] if pair.element not in linked_ids]
    elements = [row for row in candidates.elements if row.id not in linked_ids]
    return Candidates(elements=elements, objects=candidates.objects, pairs=pairs)


def _find_local_pairs(elements: Sequence[Node], objects: Sequence[Node]) -> list[CandidatePair]:
    centers = [node.center for node in elements]
    boxes = [node.to_box() for node in objects]
    gaps_by_element = defaultdict(list)
    for element_index, object_index, gap_m in find_nearby_pairs(centers, boxes, MAX_LOCAL_GAP_M):
        gaps_by_element[element_index].append((gap_m, object_index))
    pairs = []
    for element_index, gaps in sorted(gaps_by_element.items()):
        element = elements[element_index]
        for gap_m, object_index in heapq.nsmallest(MAX_LOCAL_CANDIDATES, gaps):
            box = boxes[object_index]
            face_axes = np.argsort(box.size)[1:]
            inset_m = -box.compute_axis_distances(np.array(element.center))[face_axes].max()
            pairs.append(
                CandidatePair(
                    element=element.id,
                    object=objects[object_index].id,
                    gap_m=round(gap_m, 3),
                    inset_m=round(inset_m, 3),
                )
            )
    return pairs


def is_furniture_panel(label: str) -> bool:
    """Return whether `label` is a furniture door or drawer, which nothing operates remotely.

    A room's door is excluded because it may have a wall button.
    """
    category = get_category(label, "object")
    return category.family == "front" and category.name != "door"


def find_nearest_objects(
    graph: SceneGraph, element_ids: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Return the gap in metres from each of `element_ids` to its nearest remote targets, by id.

    It saves an LLM from computing the distances from coordinates.
    """
    nodes = {node.id: node for node in graph.nodes}
    objects = [
        node for node in graph.nodes if node.kind == "object" and not is_furniture_panel(node.label)
    ]
    centers = [nodes[element_id].center for element_id in element_ids]
    boxes = [node.to_box() for node in objects]
    gaps_by_element = defaultdict(list)
    for element_index, object_index, gap_m in find_nearby_pairs(centers, boxes, MAX_REMOTE_GAP_M):
        element_id = element_ids[element_index]
        gaps_by_element[element_id].append((round(gap_m, 1), objects[object_index].id))
    return {
        element_id: {
            object_id: gap_m for gap_m, object_id in heapq.nsmallest(MAX_NEAREST_OBJECTS, gaps)
        }
        for element_id, gaps in gaps_by_element.items()
    }
