"""The mutable state that the tools share during one build. The agent's holds only ids and text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from funscene.memory.cache import ResultCache
from funscene.memory.cached_llm import LLMClient
from funscene.memory.graph_import import ImportSource
from funscene.memory.trace import Trace
from funscene.models.embedder import load_embedder
from funscene.perception.detection import DetectionConfig, SearchResult
from funscene.perception.fusion.object_map import ObjectMap
from funscene.perception.node_crops import CropWriter
from funscene.perception.scan_frames import ScanFrames
from funscene.prompts.replies import Caption
from funscene.relations.belief_propagation import EdgeKind, Proposal
from funscene.relations.candidates import Candidates, filter_candidates, find_candidates
from funscene.relations.label_matching import match_labels_by_embedding
from funscene.relations.linking import ProposalKey
from funscene.relations.node_rows import NodeRow
from funscene.scene.errors import RequestError
from funscene.scene.graph import Node, SceneGraph
from funscene.scene.progress import Progress
from funscene.scene.schedule import BuildSchedule
from funscene.scene.settings import Settings

MAX_IDS_IN_ERROR = 5


@dataclass
class PerceptionState:
    """The state that only a build from a capture has. An imported graph has no images."""

    config: DetectionConfig
    object_map: ObjectMap
    crop_writer: CropWriter
    are_keyframes_processed: bool = False
    unfused_results: list[SearchResult] = field(default_factory=list)
    completed_run_keys: set[str] = field(default_factory=set)  # Keys of `PendingSearch.runs`.
    requested_categories: set[str] = field(default_factory=set)  # Named in `detect` calls.
    tentative_nodes: list[Node] = field(default_factory=list)
    # The rows as of the last `fuse` call, by node id.
    reported_nodes: dict[str, NodeRow] = field(default_factory=dict)
    reported_tentative_nodes: dict[str, NodeRow] = field(default_factory=dict)

    @property
    def frames(self) -> ScanFrames:
        """The capture's frames."""
        return self.config.frames


@dataclass
class Workspace:
    """One build's resources, and the results that its tool calls have recorded."""

    scene_directory: Path
    staging_directory: Path  # Its files move to `scene_directory` when the build is committed.
    settings: Settings
    schedule: BuildSchedule
    graph: SceneGraph  # Change its nodes through `set_nodes`.
    trace: Trace
    cache: ResultCache
    progress: Progress
    perception: PerceptionState | None = None
    import_source: ImportSource | None = None
    llm: LLMClient | None = None
    on_update: Callable[[Workspace], None] = lambda _: None  # Called when there are new results.
    # By node id. The value is None if the node was described without a vision model.
    captions: dict[str, Caption | None] = field(default_factory=dict)
    proposals: dict[ProposalKey, Proposal] = field(default_factory=dict)
    # The edge kind and the id of each element that `link` has proposed an edge for, or excluded.
    decided_elements: set[tuple[EdgeKind, str]] = field(default_factory=set)
    # Memoized functions of the nodes.
    _candidates: Candidates | None = field(default=None, init=False)
    _label_matches: dict[str, str] | None = field(default=None, init=False)

    def set_nodes(self, nodes: list[Node]) -> None:
        """Replace the graph's nodes, and invalidate what was computed from them."""
        self.graph = self.graph.model_copy(update={"nodes": nodes})
        self._candidates = None
        self._label_matches = None

    def get_candidates(self, kind: EdgeKind) -> Candidates:
        """Return the candidates that remain for edges of `kind`. The geometry is computed once."""
        if self._candidates is None:
            self._candidates = find_candidates(self.graph)
        return filter_candidates(self._candidates, self.graph.edges, kind)

    def get_label_matches(self) -> dict[str, str]:
        """Return `match_labels_by_embedding` for the graph's nodes. It is computed once."""
        if self._label_matches is None:
            embedder = load_embedder(self.settings.models)
            self._label_matches = match_labels_by_embedding(self.graph.nodes, embedder)
        return self._label_matches

    def require_perception(self) -> PerceptionState:
        """Return `perception`, or raise `RequestError` if the graph was imported."""
        if self.perception is None:
            raise RequestError("This graph was imported, so it has no images.")
        return self.perception

    def resolve_nodes(self, node_ids: Iterable[str], include_tentative: bool = False) -> list[Node]:
        """Return the node for each of `node_ids`, and record the ids in the current trace span.

        Raises `RequestError` if an id does not exist.
        """
        nodes = {node.id: node for node in self.graph.nodes}
        if self.perception and include_tentative:
            nodes |= {node.id: node for node in self.perception.tentative_nodes}
        requested_ids = list(node_ids)
        if unknown_ids := [node_id for node_id in requested_ids if node_id not in nodes]:
            names = ", ".join(map(repr, unknown_ids[:MAX_IDS_IN_ERROR]))
            raise RequestError(f"There is no node {names}.")
        span = self.trace.current_span
        span.nodes = list(dict.fromkeys(span.nodes + requested_ids))
        return [nodes[node_id] for node_id in requested_ids]
