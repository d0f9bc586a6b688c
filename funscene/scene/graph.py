"""The scene graph schema and the reader of `scene.json`.

docs/scene-format.md describes every field. Lengths are in metres, and quaternions are xyzw.
"""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from funscene.scene.errors import SceneError
from funscene.scene.geometry import OrientedBox, normalize_vectors, quaternion_to_matrix

FORMAT_VERSION = 1
MAX_FILE_BYTES = 200 * 2**20  # about 100,000 nodes


def _validate_nonzero(vector: tuple[float, ...]) -> tuple[float, ...]:
    if np.linalg.norm(vector) < 1e-6:
        raise ValueError("must not be all zeros")
    return vector


Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
Length = Annotated[float, Field(ge=0, le=1e4)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Direction = Annotated[Vector, AfterValidator(_validate_nonzero)]
Quaternion = Annotated[tuple[float, float, float, float], AfterValidator(_validate_nonzero)]
Probability = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Record(BaseModel):
    """Base class of the stored records. Unknown fields are preserved, as they are user data."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)


class NodeView(Record):
    """The detection of a node in one frame, as a box in pixels."""

    frame: str
    box_xyxy: tuple[float, float, float, float]
    score: Probability
    crop: str | None = None  # relative to the scene directory


class Motion(Record):
    """An articulation: a translation along `axis`, or a rotation about it through `origin`."""

    type: Literal["slide", "hinge", "unknown"]
    axis: Direction | None = None
    origin: Vector | None = None


class Node(Record):
    """An object or an interactive element, with its oriented bounding box."""

    id: Name
    kind: Literal["object", "element"]
    label: Name
    center: Vector
    size: tuple[Length, Length, Length]
    rotation: Quaternion | None = None
    normal: Direction | None = None
    part_of: Name | None = None
    motion: Motion | None = None
    description: str | None = None
    colour: str | None = None
    confidence: Probability | None = None
    views: list[NodeView] | None = None

    def to_box(self) -> OrientedBox:
        """Return the bounding box. It is axis-aligned if `rotation` is None."""
        axes = np.eye(3) if self.rotation is None else quaternion_to_matrix(self.rotation)
        return OrientedBox(np.array(self.center), np.array(self.size), axes)


class Edge(Record):
    """A functional relation: the node `element` operates the node `object`."""

    id: Name | None = None
    element: Name
    object: Name
    relation: str
    kind: Literal["local", "remote"]
    confidence: Probability
    source: Literal["inferred", "told", "tried"] | None = None
    evidence: str | None = None


class AppliedEdit(Record):
    """An edit log entry that is applied to the graph, with the data needed to revert it."""

    id: str
    unmatched: str | None = None  # the reason, if the edit had no effect
    nodes: list[Node] = []  # the affected nodes and edges before the edit
    edges: list[Edge] = []
    added: list[str] = []  # the ids of the nodes that the edit added
    made: list[tuple[str, str]] = []  # (element, object) of each edge that it added or changed


class SceneGraph(Record):
    """A functional 3D scene graph, in the capture's world frame."""

    format_version: Annotated[int, Field(ge=1)]
    up: Direction
    floor: Coordinate | None = None  # the floor's coordinate along `up`
    nodes: list[Node]
    edges: list[Edge] = []
    applied_edits: list[AppliedEdit] | None = None

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        id_counts = Counter(node.id for node in self.nodes)
        if duplicate_ids := [node_id for node_id, count in id_counts.items() if count > 1]:
            raise ValueError(f"two nodes have the id {duplicate_ids[0]!r}")
        kinds = {node.id: node.kind for node in self.nodes}
        for index, edge in enumerate(self.edges):
            for node_id in (edge.element, edge.object):
                if node_id not in id_counts:
                    raise ValueError(
                        f"edges[{index}] names the node {node_id!r}, which does not exist"
                    )
            if (kinds[edge.element], kinds[edge.object]) == ("object", "element"):
                raise ValueError(f"edges[{index}] has its element and its object swapped")
        for node in self.nodes:
            if node.part_of is not None and node.part_of not in id_counts:
                raise ValueError(f"{node.id!r} is part of {node.part_of!r}, which does not exist")
        return self

    @property
    def unit_up(self) -> np.ndarray:
        """`up` as a unit vector (3,)."""
        return normalize_vectors(self.up)

    def to_json(self) -> str:
        """Serialize the graph in the format of `scene.json`, omitting fields that are None."""
        return self.model_dump_json(indent=1, exclude_none=True) + "\n"


class NewerFormatError(SceneError):
    """The file's `format_version` is greater than `FORMAT_VERSION`."""


def read_graph(path: Path) -> SceneGraph:
    """Read and validate the graph file at `path`. Raises `SceneError` if either fails."""
    advice = "Fix the file, or build the scene again."
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SceneError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
        data = json.loads(content := path.read_bytes())
        if b"\\ud" in content or b"\\uD" in content:
            # A lone surrogate is parsed, but cannot be encoded when the graph is saved.
            json.dumps(data, ensure_ascii=False).encode()
    except OSError as error:
        raise SceneError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise SceneError(f"{path} is not valid JSON: {error}.\n{advice}") from error
    version = data.get("format_version") if isinstance(data, dict) else None
    if str(version).replace(".", "", 1).isdecimal() and float(str(version)) > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "funscene reads.\nUpgrade funscene to open it."
        )
    try:
        return SceneGraph.model_validate(data)
    except ValidationError as error:
        raise SceneError(
            f"{path} is not a scene graph:\n{format_validation_error(error)}\n{advice}"
        ) from error


def format_validation_error(error: ValidationError, max_errors: int = 3) -> str:
    """Format the first `max_errors` entries of `error`, one per line: `nodes[2].center: ...`."""
    lines = []
    for details in error.errors()[:max_errors]:
        location = "".join(
            f"[{key}]" if isinstance(key, int) else f".{key}" for key in details["loc"]
        )
        message = details["msg"].removeprefix("Value error, ")
        lines.append(f"  {location.lstrip('.')}: {message}" if location else f"  {message}")
    if error.error_count() > max_errors:
        lines.append(f"  and {error.error_count() - max_errors} more")
    return "\n".join(lines)


def round_vector(vector: Iterable[float], digits: int = 4) -> tuple[float, ...]:
    """Round `vector` to `digits` decimals, as Python floats and with -0.0 converted to 0.0."""
    return tuple(round(float(component), digits) + 0.0 for component in vector)
