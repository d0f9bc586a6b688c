"""Compact summaries of nodes for a policy, in gravity-aligned coordinates."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from funscene.scene.geometry import compute_facing_axes, normalize_vectors
from funscene.scene.graph import Node, SceneGraph, round_vector


class NodeRow(BaseModel):
    """One node as a policy reads it. Lengths are in metres."""

    id: str
    kind: str
    label: str
    position: tuple[float, ...]  # Two horizontal coordinates, then the height above the floor.
    size: tuple[float, ...]  # Width, height and depth.
    facing: tuple[float, ...] | None = None  # The horizontal components of the surface normal.
    confidence: float | None = None
    part_of: str | None = None
    description: str | None = None


def build_node_rows(graph: SceneGraph, nodes: Sequence[Node]) -> list[NodeRow]:
    """Return a row for each of `nodes`, in the gravity-aligned frame of `graph`.

    If `graph.floor` is unknown, heights are measured from the bottom of its lowest node.
    """
    up = graph.unit_up
    axes = compute_facing_axes(up, up)[:, [2, 0, 1]]
    floor = graph.floor or 0
    if graph.floor is None and graph.nodes:
        floor = min(
            node.center @ up - node.to_box().compute_half_extents(axes)[2] for node in graph.nodes
        )
    origin = np.array([0, 0, floor])
    return [
        NodeRow(
            id=node.id,
            kind=node.kind,
            label=node.label,
            position=round_vector(node.center @ axes - origin, 2),
            size=round_vector(compute_upright_size(node, up), 2),
            facing=node.normal and round_vector(normalize_vectors(node.normal) @ axes[:, :2], 2),
            confidence=None if node.confidence is None else round(node.confidence, 2),
            part_of=node.part_of,
            description=node.description,
        )
        for node in nodes
    ]


def compute_upright_size(node: Node, up: np.ndarray) -> tuple[float, float, float]:
    """Return the width, height and depth of `node` in metres, given the (3,) unit vector `up`.

    The height is along the box axis nearest to `up`. The width is the larger of the other two.
    """
    vertical_axis = int(np.abs(up @ node.to_box().axes).argmax())
    depth, width = sorted(side for axis, side in enumerate(node.size) if axis != vertical_axis)
    return width, node.size[vertical_axis], depth
