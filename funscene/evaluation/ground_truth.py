"""Reads ground truth from a graph in funscene's own format, or from a file of labeled points."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from funscene.scene.errors import SceneError
from funscene.scene.graph import (
    FORMAT_VERSION,
    Direction,
    Node,
    SceneGraph,
    Vector,
    format_validation_error,
    read_graph,
)


@dataclass(frozen=True)
class GroundTruth:
    """The true graph of one scene, and the parameters of its evaluation."""

    graph: SceneGraph
    points_only: bool = False  # whether it has only element centers: no boxes, objects or edges
    # Nodes that are not false negatives if missed, and neither true nor false positives if matched.
    optional_node_ids: frozenset[str] = frozenset()
    unlabeled_beyond_x: float | None = None  # predicted nodes with a greater x are ignored
    tolerance_m: float | None = None  # the default distance for matching element centers
    # A benchmark's vocabularies, which Recall@K ranks. Empty for any other ground truth.
    labels: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)

    @property
    def is_benchmark(self) -> bool:
        """Whether it comes from a benchmark with a published label vocabulary."""
        return bool(self.labels)


class _LabeledPoint(BaseModel):
    label: str
    center: Vector
    normal: Direction | None = None
    required: bool = True


class _LabeledPointsFile(BaseModel):
    up: Direction = (0, 0, 1)
    tolerance_m: float | None = None
    unlabelled_beyond_x: float | None = None
    elements: list[_LabeledPoint]


def read_ground_truth(path: Path) -> GroundTruth:
    """Read a graph file or a file of labeled points. Raises SceneError if `path` is neither."""
    try:
        content = json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        content = None  # read_graph reports the error
    if not (isinstance(content, dict) and "elements" in content and "nodes" not in content):
        return GroundTruth(read_graph(path))
    try:
        points_file = _LabeledPointsFile.model_validate(content)
    except ValidationError as error:
        raise SceneError(
            f"{path} is not a valid file of labeled points:\n{format_validation_error(error)}"
        ) from error
    points = {str(index): point for index, point in enumerate(points_file.elements)}
    nodes = [
        Node(id=node_id, kind="element", size=(0, 0, 0), **point.model_dump(exclude={"required"}))
        for node_id, point in points.items()
    ]
    return GroundTruth(
        SceneGraph(format_version=FORMAT_VERSION, up=points_file.up, nodes=nodes),
        points_only=True,
        optional_node_ids=frozenset(
            node_id for node_id, point in points.items() if not point.required
        ),
        unlabeled_beyond_x=points_file.unlabelled_beyond_x,
        tolerance_m=points_file.tolerance_m,
    )
