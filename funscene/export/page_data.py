"""Serializes a scene for the web page, both for the server and for the HTML export."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from funscene.relations.graph_index import GraphIndex
from funscene.scene.geometry import compute_facing_axes

STATIC_DIRECTORY = Path(__file__).parents[1] / "app" / "web" / "static"
POINTS_PER_CHUNK = 250_000
MAX_POINTS = 2_000_000
MAX_SAMPLE_POINTS = 20_000
OMITTED_NODE_FIELDS = {"rotation", "normal", "size", "colour"}


@dataclass
class PageData:
    """A graph and its (N,) `POINT_DTYPE` cloud, converted to the page's display frame.

    The display frame has +Y up, and its origin is inside the room, where float32 is precise.
    """

    graph_index: GraphIndex
    cloud: np.ndarray

    def serialize_room(self) -> dict[str, Any]:
        """Return the display frame, bounds, nodes and edges as JSON values, in metres.

        Each node gains `at` (its center), `sides` (its box's three edge vectors) and `facing`
        (its normal), all in the display frame.
        """
        graph_index = self.graph_index
        graph = graph_index.graph
        origin, axes = self._display_frame
        centers = self._to_display_frame(graph_index.centers)
        edge_vectors = np.einsum("ij,nik->nkj", axes, graph_index.edge_vectors)
        lower_bound, upper_bound = self._compute_bounds(centers, edge_vectors)
        floor_y = graph_index.floor - origin @ graph_index.up if graph.nodes else lower_bound[1]
        node_geometries = zip(
            centers.round(4).tolist(),
            edge_vectors.round(4).tolist(),
            (graph_index.normals @ axes).round(3).tolist(),
            strict=True,
        )
        nodes = []
        for node, (center, sides, normal) in zip(graph.nodes, node_geometries, strict=True):
            omitted_fields = OMITTED_NODE_FIELDS | set(node.model_extra or ())
            fields = node.model_dump(mode="json", exclude_none=True, exclude=omitted_fields)
            nodes.append(fields | {"at": center, "sides": sides, "facing": normal})
        return {
            "origin": origin.tolist(),
            "axes": axes.T.tolist(),
            "bounds": [lower_bound.tolist(), upper_bound.tolist()],
            "floor": float(floor_y),
            "chunks": min(self._chunk_count, MAX_POINTS // POINTS_PER_CHUNK),
            "nodes": nodes,
            "edges": [
                edge.model_dump(exclude_none=True, exclude=set(edge.model_extra or ()))
                for edge in graph.edges
            ],
        }

    def encode_point_chunk(self, chunk_index: int) -> bytes:
        """Return a strided subsample of the cloud, or no bytes if `chunk_index` is out of range.

        The layout is (N, 3) float32 positions, (N, 3) int8 normals, and then (N, 3) uint8 colors.
        """
        if chunk_index >= self._chunk_count:
            return b""
        points = self.cloud[chunk_index :: self._chunk_count]
        _, axes = self._display_frame
        positions = self._to_display_frame(points["xyz"]).astype("<f4")
        normals = (np.nan_to_num(points["normal"] @ axes.astype(np.float32)) * 127).astype(np.int8)
        return positions.tobytes() + normals.tobytes() + points["rgb"].tobytes()

    @property
    def _chunk_count(self) -> int:
        return math.ceil(len(self.cloud) / POINTS_PER_CHUNK)

    @cached_property
    def _sampled_points(self) -> np.ndarray:
        return self.cloud[:: len(self.cloud) // MAX_SAMPLE_POINTS + 1]

    @cached_property
    def _display_frame(self) -> tuple[np.ndarray, np.ndarray]:
        """The (3,) origin, and the (3, 3) axes as columns. The mean element normal faces +Z."""
        graph_index = self.graph_index
        positions = self._sampled_points["xyz"] if len(self.cloud) else graph_index.centers
        origin = np.median(positions, 0) if len(positions) else np.zeros(3)
        is_element = [node.kind == "element" for node in graph_index.graph.nodes]
        normals = graph_index.normals[is_element].reshape(-1, 3)
        if not len(normals):
            normals = self._sampled_points["normal"]
        return origin, compute_facing_axes(normals.sum(0), graph_index.up)

    def _to_display_frame(self, points: np.ndarray) -> np.ndarray:
        origin, axes = self._display_frame
        return (points - origin) @ axes

    def _compute_bounds(
        self, centers: np.ndarray, edge_vectors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper corners of a box around all nodes and most of the cloud."""
        if not len(centers) and not len(self.cloud):
            return np.full(3, -1), np.full(3, 1)
        half_extents = np.abs(edge_vectors).sum(1) / 2
        corners = [centers - half_extents, centers + half_extents]
        if len(self.cloud):
            # Use quantiles, so that outliers do not make the camera zoom out.
            tail_fraction = 0.12 if len(centers) else 0.02
            positions = self._to_display_frame(self._sampled_points["xyz"])
            corners.append(np.quantile(positions, [tail_fraction, 1 - tail_fraction], 0))
        all_corners = np.vstack(corners)
        return all_corners.min(0), all_corners.max(0)
