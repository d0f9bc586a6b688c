"""The Python API: `build`, `import_graph`, `load` and the `Scene` that they return."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from funscene.capture.recorder import Recorder
from funscene.memory.edit_log import read_edit_log
from funscene.memory.graph_import import ImportSource
from funscene.memory.named_frames import Alignment, save_alignment
from funscene.memory.scene_directory import CONVERSATIONS_DIRECTORY, TRACE_FILE
from funscene.memory.trace import TraceSpan, read_trace
from funscene.models.presets import create_providers
from funscene.qa.answer import Answer
from funscene.registration.frame_alignment import compute_alignment
from funscene.robot.executor import CameraProvider, Executor, Outcome
from funscene.robot.observers import CameraObserver, Observer
from funscene.scene.edits import Edit, get_active_edits
from funscene.scene.errors import FunsceneError, RequestError
from funscene.scene.graph import Edge, Node, SceneGraph, read_graph
from funscene.scene.plan import Plan, Robot
from funscene.scene.progress import Progress
from funscene.scene.settings import Settings, resolve_models_directory, resolve_settings
from funscene.store.edit_replay import revert_edits
from funscene.store.scene_store import SceneStore

if TYPE_CHECKING:
    from funscene.agent.chat.conversation import Conversation
    from funscene.agent.task.graph import Report
    from funscene.capture.incremental_state import IncrementalState

__all__ = [
    "Answer",
    "FunsceneError",
    "Outcome",
    "Plan",
    "Recorder",
    "Robot",
    "Scene",
    "build",
    "import_graph",
    "load",
]


class Scene:
    """A stored scene, as returned by `build`, `import_graph` and `load`.

    Every access reflects the latest edits and rebuilds, including those of other processes.
    Coordinates are in meters, in the capture's world frame unless `frame` names a frame that was
    stored by `align`.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self.store = SceneStore(path, settings.models)
        self.path = self.store.directory
        self._settings = settings

    @property
    def graph(self) -> SceneGraph:
        """The current graph, with the edit log applied."""
        return self.store.snapshot.graph

    @property
    def nodes(self) -> list[Node]:
        """The elements and objects of the current graph."""
        return self.graph.nodes

    @property
    def edges(self) -> list[Edge]:
        """The element-operates-object edges of the current graph."""
        return self.graph.edges

    def ask(
        self, text: str, *, frame: str | None = None, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        """Answer the question or request `text`: what to operate, how, where, and the confidence.

        `text` may refer to earlier answers of this object. `on_text` receives the reply as it is
        streamed. `Answer.nodes` is empty only when no node matches.
        """
        return self._default_conversation.ask(text, frame=frame, on_text=on_text)

    def plan(self, task: str, *, frame: str | None = None, robot: Robot | None = None) -> Plan:
        """Return the steps by which `robot`, or a default robot, performs `task`.

        If the task is infeasible, the plan has no steps and `Plan.text` gives the reason.
        """
        return self._default_conversation.plan(task, frame=frame, robot=robot)

    def conversation(self, *, read_only: bool = False) -> Conversation:
        """Return a new conversation, which shares no dialogue state with `ask` and `plan`.

        With `read_only`, it stores neither edits nor a trace.
        """
        from funscene.agent.chat.conversation import Conversation  # LangGraph is slow to import.

        providers = create_providers(self._settings) if self._settings.llm else None
        return Conversation(self.store, providers, read_only)

    def execute(
        self,
        task: str | Plan,
        executor: Executor,
        *,
        confirm: bool | Callable[[Plan], bool] = False,
        observer: Observer | None = None,
        frame: str | None = None,
    ) -> Report:
        """Plan `task` unless it is already a `Plan`, and run its steps on `executor`.

        No step runs unless `confirm` is True, or is a callable that returns True for the plan.
        `observer` reports the effects of the steps. It defaults to the executor's camera, if the
        executor has a `look` method.
        """
        from funscene.agent.task.graph import TaskRunner, run_task

        def create_plan() -> Plan:
            if isinstance(task, Plan):
                return task
            return self.plan(task, frame=frame, robot=executor.robot)

        conversation = self._default_conversation
        if not observer and isinstance(executor, CameraProvider):
            observer = CameraObserver(executor)
        frame_name = frame or (task.frame if isinstance(task, Plan) else None)
        runner = TaskRunner(
            self.store,
            create_plan,
            executor,
            observer,
            self.store.snapshot.get_transform(frame_name),
            conversation.trace,
            conversation.articulation_state,
        )
        return run_task(runner, confirm if callable(confirm) else lambda _: confirm)

    def apply(self, edit: Edit) -> None:
        """Append `edit`, such as an `Answer.proposal`, to the edit log, and update the graph."""
        self.store.apply_edits([edit])

    def edits(self) -> list[Edit]:
        """Return the edits in the edit log that have not been undone, oldest first."""
        return get_active_edits(read_edit_log(self.path))

    def undo(self, edit_id: str | None = None) -> Edit:
        """Undo the edit `edit_id`, or the latest one, and return the logged undo entry."""
        undo_edit = self.store.create_undo_edit(edit_id)
        self.apply(undo_edit)
        return undo_edit

    def align(
        self,
        name: str,
        *,
        matrix: ArrayLike | None = None,
        pairs: ArrayLike | None = None,
        cloud: str | Path | ArrayLike | None = None,
    ) -> Alignment:
        """Store the coordinate frame `name`, such as a robot's `map`, and return its alignment.

        Pass exactly one of these, in meters: `matrix`, the (4, 4) transform from the capture's
        frame to the named one; `pairs`, (N, 2, 3) points in the capture's frame and then in the
        named one, with N >= 3; or `cloud`, a point cloud file or (N, 3) points in the named frame.
        """
        snapshot = self.store.snapshot
        alignment = compute_alignment(
            snapshot.graph, lambda: snapshot.cloud["xyz"], name, matrix, pairs, cloud
        )
        save_alignment(self.path, name, alignment)
        return alignment

    def conversations(self) -> list[str]:
        """Return the names of the conversations that have a trace, with the latest last."""
        directory = self.path / CONVERSATIONS_DIRECTORY
        paths = [path for path in directory.glob("*.jsonl") if not path.is_symlink()]
        return [path.stem for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns)]

    def trace(self, conversation: str | None = None) -> list[TraceSpan]:
        """Return the spans of the build, or of `conversation`: a conversation's name or "last"."""
        if conversation is None:
            return read_trace(self.path / TRACE_FILE)
        names = self.conversations()
        if not names or conversation not in (*names, "last"):
            raise RequestError(
                f"There is no such conversation. The latest: {', '.join(names[-5:]) or 'none'}."
            )
        name = names[-1] if conversation == "last" else conversation
        return read_trace(self.path / CONVERSATIONS_DIRECTORY / f"{name}.jsonl")

    @cached_property
    def _default_conversation(self) -> Conversation:
        return self.conversation()

    def _repr_html_(self) -> str:
        from funscene.visualization.notebook import render_notebook_html

        snapshot = self.store.snapshot
        return render_notebook_html(snapshot.graph, snapshot.cloud)

    def __repr__(self) -> str:
        return f"<Scene {self.path}: {len(self.nodes)} nodes, {len(self.edges)} edges>"


def load(path: str | Path, *, models: str | Path | None = None, **llm_settings: Any) -> Scene:
    """Open the scene directory `path`.

    `models` is a directory of model weights, used instead of the Hugging Face cache. Questions are
    sent to a language model only if `llm_settings` contains `llm` or `config`.
    """
    uses_llm = bool(llm_settings.get("llm") or llm_settings.get("config"))
    settings = resolve_settings(
        inherit=uses_llm, models=resolve_models_directory(models), **llm_settings
    )
    return Scene(Path(path).expanduser(), settings)


def build(
    capture: str | Path, out: str | Path, *, progress: Progress | None = None, **settings: Any
) -> Scene:
    """Build a scene in the directory `out` from the posed RGB-D capture at the path `capture`.

    `progress` receives status updates. `settings` are those of docs/commands.md.
    """
    return build_scene(
        Path(capture).expanduser(), Path(out).expanduser(), resolve_settings(**settings), progress
    )


def import_graph(
    graph: str | Path,
    out: str | Path,
    *,
    relate: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Scene:
    """Create a scene in the directory `out` from `graph`, a file in the `scene.json` format.

    With `relate`, edges are inferred, replacing those whose source is "inferred". `progress` and
    `settings` are those of `build`.
    """
    graph_path = Path(graph).expanduser()
    output_directory = Path(out).expanduser()
    # Edits in the output scene's own edit log are reverted here and replayed after the build.
    # Edits from another scene's log become a permanent part of the graph.
    source_graph = revert_edits(
        read_graph(graph_path), {edit.id for edit in read_edit_log(output_directory)}
    )
    source_graph.applied_edits = None
    resolved_settings = resolve_settings(**settings)
    if relate:
        source_graph.edges = [edge for edge in source_graph.edges if edge.source != "inferred"]
    else:
        resolved_settings = Settings(models=resolved_settings.models)
    was_built = any(node.views for node in source_graph.nodes)
    import_source = ImportSource(graph_path, relate, was_built)
    return build_scene(source_graph, output_directory, resolved_settings, progress, import_source)


def build_scene(
    source: Path | SceneGraph,
    output_directory: Path,
    settings: Settings,
    progress: Progress | None,
    import_source: ImportSource | None = None,
    incremental_state: IncrementalState | None = None,
) -> Scene:
    """Run a build into `output_directory`, and return the scene.

    `source` is a capture's path, or a graph that was read from `import_source`. `incremental_state`
    comes from earlier builds of the same recording.
    """
    # Imported here because answering a question does not need the build graph.
    from funscene.agent.build.graph import run_build
    from funscene.agent.build.session import open_build_session

    with open_build_session(
        source,
        output_directory,
        settings,
        progress or Progress(),
        import_source,
        incremental_state,
    ) as session:
        run_build(session)
    scene = Scene(output_directory, Settings(models=settings.models))
    if len(scene.edits()) != len(session.workspace.graph.applied_edits or []):
        scene.store.apply_edits([])  # The edit log changed while the index was being written.
    return scene
