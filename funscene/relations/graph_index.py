"""An index over a scene graph: nodes by id, edges by node, and arrays of node geometry."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from funscene.ontology.categories import get_category
from funscene.scene.errors import RequestError
from funscene.scene.geometry import compute_facing_axes, normalize_vectors, quaternion_to_matrix
from funscene.scene.graph import Edge, Node, SceneGraph

# A box is thin if the ratio of its shorter to its longer horizontal side is below this.
MAX_THIN_ASPECT_RATIO = 0.45
REAR_CONTROL_CATEGORIES = {"sink", "toilet"}  # their taps and buttons are at the back
# Minimum horizontal spread of a parent's elements, for them to define the line of its front face.
MIN_SPREAD_M = 0.15


class GraphIndex:
    """Lookup tables for `graph`, which must not be modified afterward.

    Each array has one row per node, in the order of `graph.nodes`. Lengths are in metres.
    """

    def __init__(self, graph: SceneGraph) -> None:
        self.graph = graph
        self.up = graph.unit_up
        self.nodes = {node.id: node for node in graph.nodes}
        self._row_by_id = {node_id: row for row, node_id in enumerate(self.nodes)}
        self.centers = np.array([node.center for node in graph.nodes]).reshape(-1, 3)
        # Each node's incoming and outgoing edges, in descending order of confidence.
        self.edges_by_node: dict[str, list[Edge]] = defaultdict(list)
        # By element id, the object of its most confident local edge.
        self.parent_ids: dict[str, str] = {}
        for edge in sorted(graph.edges, key=lambda edge: -edge.confidence):
            self.edges_by_node[edge.element].append(edge)
            self.edges_by_node[edge.object].append(edge)
            if edge.kind == "local":
                self.parent_ids.setdefault(edge.element, edge.object)

    def get_nodes(self, ids: Iterable[str]) -> list[Node]:
        """Return the nodes with these `ids`, in order. Raises RequestError for an unknown id."""
        node_ids = list(ids)
        if unknown_ids := [node_id for node_id in node_ids if node_id not in self.nodes]:
            raise RequestError(f"There is no node {', '.join(map(repr, unknown_ids[:5]))}.")
        return [self.nodes[node_id] for node_id in node_ids]

    def get_row_indices(self, ids: Sequence[str]) -> np.ndarray:
        """Return the row of each of `ids` in `centers`, `sizes`, `normals` and the other arrays."""
        return np.array([self._row_by_id[node_id] for node_id in ids], int)

    def get_normal(self, node_id: str) -> np.ndarray:
        """Return the node's unit normal. `normals` is computed only if the node stores none."""
        if stored_normal := self.nodes[node_id].normal:
            return normalize_vectors(stored_normal)
        return self.normals[self._row_by_id[node_id]]

    @cached_property
    def edge_vectors(self) -> np.ndarray:
        """(N, 3, 3): the columns are each box's axes, scaled by its size."""
        nodes = self.graph.nodes
        axes = np.tile(np.eye(3), (len(nodes), 1, 1))
        if rotations := {row: node.rotation for row, node in enumerate(nodes) if node.rotation}:
            axes[list(rotations)] = quaternion_to_matrix(list(rotations.values()))
        return axes * np.array([node.size for node in nodes]).reshape(-1, 1, 3)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(N, 2): each box's width, as seen from the front, and its height."""
        right = normalize_vectors(np.cross(self.up, self.normals))
        widths = np.abs(np.einsum("ni,nij->nj", right, self.edge_vectors)).sum(1)
        return np.column_stack([widths, self.heights])

    @cached_property
    def heights(self) -> np.ndarray:
        """(N,): each box's extent along `up`."""
        return np.abs(self.up @ self.edge_vectors).sum(1)

    @cached_property
    def floor(self) -> float:
        """The floor's coordinate along `up`: as stored, or else the bottom of the lowest box."""
        if self.graph.floor is not None:
            return self.graph.floor
        lowest = float((self.centers @ self.up - self.heights / 2).min())
        highest = float((self.centers @ self.up + self.heights / 2).max())
        # In a graph of only lamps and switches, no box reaches the floor. If the heights are
        # plausible for a floor at 0, which is the usual convention, assume that.
        return 0.0 if 0 < lowest < 1.5 and highest < 4 else lowest

    @cached_property
    def normals(self) -> np.ndarray:
        """(N, 3) unit normals.

        A node without a stored normal takes that of one of its elements, or else that of its
        parent, or else an estimate from its box.
        """
        stored = {node.id: node.normal for node in self.graph.nodes if node.normal}
        normals: dict[str, ArrayLike] = dict(stored)
        # Objects come first, so that elements can inherit their normals.
        for node in sorted(self.graph.nodes, key=lambda node: node.kind == "element"):
            if node.id in stored:
                continue
            element_normals = [
                stored[element_id]
                for element_id in self._get_attached_element_ids(node)
                if element_id in stored
            ]
            parent_id = self.parent_ids.get(node.id, "")
            if element_normals:
                normals[node.id] = element_normals[0]
            elif parent_id in normals:
                normals[node.id] = normals[parent_id]
            else:
                normals[node.id] = self._estimate_normal(node)
        return normalize_vectors(
            np.array([normals[node_id] for node_id in self.nodes]).reshape(-1, 3)
        )

    @cached_property
    def _scene_center(self) -> np.ndarray:
        return (self.centers.min(0) + self.centers.max(0)) / 2

    def _get_attached_element_ids(self, node: Node) -> list[str]:
        """Return the elements with a local edge to `node`, in descending order of confidence."""
        return [
            edge.element
            for edge in self.edges_by_node[node.id]
            if edge.kind == "local" and edge.object == node.id
        ]

    def _estimate_normal(self, node: Node) -> np.ndarray:
        """Estimate the direction that `node` faces from its box and its elements' positions.

        The normal points to the side that has the elements, or else toward the scene's center.
        """
        box = node.to_box()
        up = self.up
        category_name = get_category(node.label, node.kind).name
        vertical_axis = int(np.abs(up @ box.axes).argmax())
        short_axis, long_axis = sorted({0, 1, 2} - {vertical_axis}, key=lambda axis: box.size[axis])
        if category_name == "remote" and box.size[vertical_axis] <= box.size[short_axis]:
            return up  # a remote control that lies flat

        element_centers = self.centers[self.get_row_indices(self._get_attached_element_ids(node))]
        has_elements = len(element_centers) > 0
        to_scene_center = self._scene_center - box.center
        to_front = element_centers.mean(0) - box.center if has_elements else to_scene_center
        to_front = to_front - (to_front @ up) * up
        spreads = element_centers - element_centers[:1]
        spreads = spreads - np.outer(spreads @ up, up)
        spread_lengths = np.linalg.norm(spreads, axis=1)

        if box.size[short_axis] < MAX_THIN_ASPECT_RATIO * box.size[long_axis]:
            normal = box.axes[:, short_axis]
        elif not has_elements:
            normal = to_front
        elif category_name in ("door", "window"):
            # The panel lies diagonally in its box, and passes through its elements.
            normal = np.cross(up, to_front)
            to_front = to_scene_center
        elif spread_lengths.max() > MIN_SPREAD_M:
            normal = np.cross(up, spreads[spread_lengths.argmax()])
        else:
            relative_offsets = np.abs(to_front @ box.axes) / box.size.clip(1e-3)
            front_axis = max((short_axis, long_axis), key=lambda axis: relative_offsets[axis])
            normal = box.axes[:, front_axis]
        normal = compute_facing_axes(normal, up)[:, 2]

        if category_name in REAR_CONTROL_CATEGORIES and has_elements:
            to_front = -to_front
        reference = to_front if abs(normal @ to_front) > 0.005 else to_scene_center
        return normal if normal @ reference >= 0 else -normal
