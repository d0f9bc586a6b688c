"""Read-only query tools on a stored scene, for a language model or an MCP client.

The docstring of each request model is its tool's description, which the model reads.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from PIL import Image
from pydantic import BaseModel, Field

from funscene.memory.scene_directory import CROPS_DIRECTORY, resolve_safe_path
from funscene.qa.entity_matching import MATCH_SCORE_MARGIN
from funscene.qa.request import Relation
from funscene.qa.scene_grounder import get_grounder
from funscene.qa.spatial_modifiers import rank_by_position, rank_by_relation
from funscene.scene.errors import RequestError
from funscene.scene.graph import Node, round_vector
from funscene.scene.transform import Transform
from funscene.store.scene_store import SceneSnapshot

MAX_NODE_ROWS = 20
MAX_EDGE_ROWS = 30
MAX_DESCRIPTION_CHARACTERS = 300
MAX_COUNTED_LABELS = 60
MAX_IDS_PER_LABEL = 8

# Not `type` statements, which would put a `$ref` in the tools' JSON schemas.
QueryText = Annotated[str, Field(min_length=1, max_length=2000)]
NodeIds = Annotated[list[str], Field(max_length=200)]
SpatialModifier = Literal[
    "top", "bottom", "left", "right", "middle", "largest", "smallest", "tallest", "shortest",
    "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth",
]  # fmt: skip


@dataclass(frozen=True)
class QueryContext:
    """The scene to query, and the frame in which positions are reported."""

    scene: SceneSnapshot
    frame: Transform


class NodeRow(BaseModel):
    """A node in a query result. `position` is its center, in meters."""

    id: str
    kind: str
    label: str
    position: tuple[float, ...]
    confidence: float | None = None
    part_of: str | None = None
    looks: str | None = None  # The node's description, truncated.


class EdgeRow(BaseModel):
    """An edge in a query result."""

    element: str
    object: str
    relation: str
    kind: str
    confidence: float
    source: str | None = None


class QueryResult(BaseModel):
    """The subgraph around the nodes that matched a query."""

    total: int | None = None  # The number of matches, if it exceeds `MAX_NODE_ROWS`.
    note: str | None = None
    nodes: list[NodeRow]
    edges: list[EdgeRow] | None = None
    edges_left_out: int | None = None  # The number of edges beyond `MAX_EDGE_ROWS`.


def build_query_result(
    context: QueryContext, node_ids: Sequence[str], note: str | None = None
) -> QueryResult:
    """Return the first `node_ids`, their edges and their parts', and those edges' endpoints."""
    graph_index = context.scene.graph_index
    listed_ids = node_ids[:MAX_NODE_ROWS]
    entity_matcher = get_grounder(context.scene).entity_matcher
    ids_with_parts = entity_matcher.expand_to_parts(dict.fromkeys(listed_ids, 1))
    unique_edges = {
        id(edge): edge for node_id in ids_with_parts for edge in graph_index.edges_by_node[node_id]
    }
    edges = list(unique_edges.values())[:MAX_EDGE_ROWS]
    endpoint_ids = [node_id for edge in edges for node_id in (edge.element, edge.object)]
    node_rows = [
        NodeRow(
            position=round_vector(context.frame.transform_point(node.center), 2),
            looks=node.description and node.description[:MAX_DESCRIPTION_CHARACTERS],
            **node.model_dump(include={"id", "kind", "label", "confidence", "part_of"}),
        )
        for node in graph_index.get_nodes(dict.fromkeys([*listed_ids, *endpoint_ids]))
    ]
    edge_rows = [EdgeRow(**edge.model_dump(include=set(EdgeRow.model_fields))) for edge in edges]
    return QueryResult(
        total=len(node_ids) if len(node_ids) > MAX_NODE_ROWS else None,
        note=note,
        nodes=node_rows,
        edges=edge_rows or None,
        edges_left_out=len(unique_edges) - len(edges) or None,
    )


class SearchRequest(BaseModel, extra="forbid"):
    """Find the nodes most similar in meaning to `query`. Even the best match may be unrelated."""

    query: QueryText
    kind: Literal["object", "element"] | None = None
    most: Annotated[int, Field(ge=1, le=MAX_NODE_ROWS)] = 8


def search_nodes(context: QueryContext, request: SearchRequest) -> QueryResult:
    """Return the `request.most` nearest neighbors of `request.query` in the vector index."""
    scores = context.scene.vector_index.search(request.query, top_k=request.most, kind=request.kind)
    return build_query_result(context, list(scores))


class EdgesRequest(BaseModel, extra="forbid"):
    """List what these elements operate, or what operates these objects and their parts."""

    ids: NodeIds


def follow_edges(context: QueryContext, request: EdgesRequest) -> QueryResult:
    """Return the subgraph around `request.ids`. Raises `RequestError` for an unknown id."""
    nodes = context.scene.graph_index.get_nodes(request.ids)
    return build_query_result(context, [node.id for node in nodes])


class PositionRequest(BaseModel, extra="forbid"):
    """Select nodes by position, best first. Left and right are as seen by a person facing them."""

    among: QueryText = Field(description='A category name, such as "drawer".')
    relation: Relation | None = Field(
        None, description="Relative to the node `to`. Above and below mean vertically aligned."
    )
    to: str | None = None
    places: list[SpatialModifier] = Field(
        [], description='The second from the top is ["second", "top"].', max_length=4
    )


def filter_by_position(context: QueryContext, request: PositionRequest) -> QueryResult:
    """Rank the nodes named `request.among` by `request.relation`, and then by `request.places`."""
    graph_index = context.scene.graph_index
    candidate_ids = _find_nodes_by_name(context, request.among)
    if (request.relation is None) != (request.to is None):
        raise RequestError("`relation` and `to` must both be set, or both be omitted.")
    scores = dict.fromkeys(candidate_ids, 0.0)
    if request.relation and request.to:
        (landmark,) = graph_index.get_nodes([request.to])
        scores = rank_by_relation(graph_index, candidate_ids, request.relation, [landmark.id])
    if request.places:
        scores = rank_by_position(graph_index, list(scores), request.places)
    if not scores:
        note = f"None of the {len(candidate_ids)} things of that kind lies there."
        return build_query_result(context, [], note)
    return build_query_result(context, sorted(scores, key=scores.__getitem__, reverse=True))


class CountRequest(BaseModel, extra="forbid"):
    """Count the nodes of the category `kind` by label, or all nodes if it is omitted."""

    kind: QueryText | None = Field(None, description='Such as "drawer" or "light".')


class CountResult(BaseModel):
    """Node counts, in total and for the most frequent labels, with the first ids of each label."""

    total: int
    by_label: dict[str, int]
    first_ids: dict[str, list[str]]


def count_nodes(context: QueryContext, request: CountRequest) -> CountResult:
    """Count the nodes named `request.kind`, or all nodes."""
    nodes = context.scene.graph_index.nodes
    node_ids = _find_nodes_by_name(context, request.kind) if request.kind else list(nodes)
    label_counts = Counter(nodes[node_id].label for node_id in node_ids)
    by_label = dict(label_counts.most_common(MAX_COUNTED_LABELS))
    first_ids = {}
    for label in by_label:
        matching_ids = (node_id for node_id in node_ids if nodes[node_id].label == label)
        first_ids[label] = list(islice(matching_ids, MAX_IDS_PER_LABEL))
    return CountResult(total=len(node_ids), by_label=by_label, first_ids=first_ids)


def _find_nodes_by_name(context: QueryContext, name: str) -> list[str]:
    grounder = get_grounder(context.scene)
    noun_chain = grounder.parse_tokens(grounder.tokenize_text(name)).subject
    scores = grounder.entity_matcher.match_chain(noun_chain)
    min_score = max(scores.values(), default=0) - 2 * MATCH_SCORE_MARGIN
    return [node_id for node_id, score in scores.items() if score >= min_score]


def resolve_crop_path(scene_directory: Path, relative_path: str | None) -> Path | None:
    """Return the JPEG file in the scene's `crops` that has the base name of `relative_path`.

    Returns None if there is none. Neither `relative_path` nor a symlink can escape the directory.
    """
    file_name = Path(relative_path or "").name
    if not file_name.endswith(".jpg"):
        return None
    return resolve_safe_path(scene_directory, CROPS_DIRECTORY, file_name)


def get_best_crop_path(scene: SceneSnapshot, node: Node) -> Path:
    """Return the crop of the best view of `node` that has one, or raise `RequestError`."""
    for view in node.views or []:
        if path := resolve_crop_path(scene.directory, view.crop):
            return path
    raise RequestError(f"Node {node.id} has no crop image.")


def open_crop(path: Path) -> Image.Image:
    """Decode the JPEG file `path` as RGB, or raise `RequestError`."""
    try:
        return Image.open(path, formats=["JPEG"]).convert("RGB")
    except OSError as error:
        raise RequestError(f"The crop {path.name} is damaged: it is not a valid JPEG.") from error
