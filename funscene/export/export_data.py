"""The nodes, edges and points of a scene, transformed into the requested coordinate frame.

Fields are selected from an allowlist. Views and unknown fields may contain paths, or coordinates
that cannot be transformed, and `applied_edits` contains deleted nodes.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from funscene.memory.edit_log import read_edit_log
from funscene.scene.graph import Edge, Motion, Node, round_vector
from funscene.scene.transform import Transform
from funscene.store.edit_replay import find_anchored_node
from funscene.store.scene_store import SceneSnapshot

type Fields = dict[str, Any]

NODE_FIELDS: Fields = {
    **dict.fromkeys(Node.model_fields.keys() - {"views"}, True),
    "motion": set(Motion.model_fields),
}
EDGE_FIELDS = set(Edge.model_fields)
UNLABELED = 0  # The label of a point that belongs to no node.


def serialize_node(node: Node) -> Fields:
    """Return the `NODE_FIELDS` of `node` that are not None, as JSON values."""
    return node.model_dump(mode="json", include=NODE_FIELDS, exclude_none=True)


def serialize_edge(edge: Edge) -> Fields:
    """Return the `EDGE_FIELDS` of `edge` that are not None, as JSON values."""
    return edge.model_dump(mode="json", include=EDGE_FIELDS, exclude_none=True)


@dataclass(frozen=True)
class ExportData:
    """A `snapshot`, in the capture's frame, and the `transform` from there to the export frame."""

    snapshot: SceneSnapshot
    transform: Transform

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes, in the export frame."""
        return [self.transform.transform_node(node) for node in self.snapshot.graph.nodes]

    @property
    def edges(self) -> list[Edge]:
        """The edges, which have no coordinates."""
        return self.snapshot.graph.edges

    @property
    def up(self) -> np.ndarray:
        """The (3,) unit up vector, in the export frame."""
        return self.transform.matrix[:3, :3] @ self.snapshot.graph.unit_up

    def serialize_metadata(self) -> Fields:
        """Return the export frame's name, its up vector and, if known, the floor height in m."""
        fields: Fields = {"frame": self.transform.name, "up": round_vector(self.up, 12)}
        if (floor := self.snapshot.graph.floor) is not None:
            fields["floor"] = round(floor + float(self.up @ self.transform.matrix[:3, 3]), 4)
        return fields

    def build_point_cloud(self) -> np.ndarray:
        """Return the (N,) `POINT_DTYPE` points, in the export frame.

        Unlike in `cloud.ply`, the `node` labels reflect the edit log: a merged node's points take
        the merge target's label, and a deleted node's points become `UNLABELED`.
        """
        points = self.snapshot.cloud.copy()
        rotation, translation = self.transform.matrix[:3, :3], self.transform.matrix[:3, 3]
        points["xyz"] = points["xyz"] @ rotation.T + translation
        points["normal"] = points["normal"] @ rotation.T
        labels, label_indices = np.unique(points["node"], return_inverse=True)
        node_ids = [f"n{label}" for label in labels]
        for target_id, merged_id in self._list_merges():
            node_ids = [target_id if node_id == merged_id else node_id for node_id in node_ids]
        labels_by_id = {node.id: parse_point_label(node.id) for node in self.snapshot.graph.nodes}
        new_labels = [labels_by_id.get(node_id) or UNLABELED for node_id in node_ids]
        points["node"] = np.array(new_labels, int)[label_indices]
        return points

    def _list_merges(self) -> list[tuple[str, str]]:
        """Return the (target id, merged id) of each applied merge, in order."""
        edits_by_id = {edit.id: edit for edit in read_edit_log(self.snapshot.directory)}
        merges = []
        for entry in self.snapshot.graph.applied_edits or []:
            if (edit := edits_by_id.get(entry.id)) and edit.change == "merge":
                previous_graph = self.snapshot.graph.model_copy(update={"nodes": entry.nodes})
                target = find_anchored_node(previous_graph, edit.nodes[0])
                merged = find_anchored_node(previous_graph, edit.nodes[-1])
                if target and merged:
                    merges.append((target.id, merged.id))
        return merges


def parse_point_label(node_id: str) -> int | None:
    """Return N if `node_id` is `nN` with 0 < N < 10**9. Other nodes have no points."""
    match = re.fullmatch(r"n([1-9][0-9]{0,8})", node_id)
    return int(match[1]) if match else None
