"""Selects the nodes that a policy should review or re-detect after fusion."""

from collections.abc import Collection, Mapping, Sequence

from funscene.ontology.categories import get_category
from funscene.perception.fusion.track import Track
from funscene.scene.geometry import find_nearby_pairs
from funscene.scene.graph import Node

MAX_TENTATIVE_NODES = 16
MAX_PART_DISTANCE_M = 0.08  # From an element's center to the box of the object that it is on.


def rank_tentative_nodes(
    nodes: Sequence[Node], requested_categories: Collection[str]
) -> list[Node]:
    """Return the top `MAX_TENTATIVE_NODES` by confidence, with `requested_categories` first."""

    def get_sort_key(node: Node) -> tuple[bool, float]:
        is_requested = get_category(node.label, node.kind).name in requested_categories
        return not is_requested, -(node.confidence or 0)

    return sorted(nodes, key=get_sort_key)[:MAX_TENTATIVE_NODES]


def find_partially_observed_ids(nodes: Sequence[Node], tracks: Mapping[str, Track]) -> list[str]:
    """Return the ids of the elements that were detected once, or were truncated in every view.

    `tracks` maps the id of each of `nodes` to its track.
    """
    return [
        node.id
        for node in nodes
        if node.kind == "element"
        and (len(tracks[node.id].scores) == 1 or tracks[node.id].truncation_mask.any())
    ]


def find_ids_without_parts(nodes: Sequence[Node]) -> list[str]:
    """Return the ids of the objects whose category has parts, but that have no element nearby."""
    objects = [
        node for node in nodes if node.kind == "object" and get_category(node.label, "object").parts
    ]
    element_centers = [node.center for node in nodes if node.kind == "element"]
    boxes = [node.to_box() for node in objects]
    indices_with_parts = {
        index for _, index, _ in find_nearby_pairs(element_centers, boxes, MAX_PART_DISTANCE_M)
    }
    return [node.id for index, node in enumerate(objects) if index not in indices_with_parts]
