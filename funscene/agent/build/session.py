"""Opens the resources of one build. All validation runs before the scene directory is changed."""

import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from copy import replace
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from funscene.agent.build.model_policy import ModelPolicy
from funscene.agent.build.paper_policy import PaperPolicy
from funscene.agent.build.preview import PreviewWriter
from funscene.agent.build.request_estimate import estimate_request_count, format_request_estimate
from funscene.agent.build.rule_policy import RulePolicy
from funscene.agent.build.state import BuildState, Policy
from funscene.agent.build.tool_registry import call_tool
from funscene.capture.incremental_state import IncrementalState
from funscene.capture.reader_registry import open_capture
from funscene.capture.validation import CaptureReport, validate_capture
from funscene.memory.atomic_files import remove_path
from funscene.memory.cache import ResultCache, compute_content_key
from funscene.memory.cached_llm import LLMClient
from funscene.memory.edit_log import read_edit_log
from funscene.memory.graph_import import ImportSource
from funscene.memory.scene_directory import (
    CACHE_DIRECTORY,
    CROPS_DIRECTORY,
    JOURNAL_FILE,
    RESUME_DIRECTORY,
    TRACE_FILE,
    check_replaceable,
    commit_build,
    open_staging_directory,
)
from funscene.memory.trace import Trace
from funscene.models.embedder import load_embedder
from funscene.models.presets import (
    create_feature_extractor,
    create_perception_models,
    create_providers,
)
from funscene.ontology.categories import Category
from funscene.perception.detection import DetectionConfig
from funscene.perception.detection_prompts import parse_detection_prompts
from funscene.perception.exemplars import build_exemplar_detector, collect_annotated_examples
from funscene.perception.fusion.object_map import ObjectMap
from funscene.perception.node_crops import CropWriter
from funscene.perception.overview_frames import OverviewFrames
from funscene.perception.scan_frames import ScanFrames
from funscene.scene.edits import Edit
from funscene.scene.errors import CaptureError
from funscene.scene.graph import FORMAT_VERSION, SceneGraph
from funscene.scene.progress import Progress
from funscene.scene.schedule import BuildSchedule
from funscene.scene.settings import Settings
from funscene.tools.workspace import PerceptionState, Workspace

# Increment it when `BuildState` or a tool's schema changes, so that old checkpoints are discarded.
CHECKPOINT_VERSION = 2


@dataclass
class BuildSession:
    """The objects of one build that a checkpoint cannot store."""

    workspace: Workspace
    policy: Policy
    checkpointer: SqliteSaver
    # It survives a killed build, so it holds the trace journal and the images that spans cite.
    resume_directory: Path
    executed_call_count: int = 0  # The prefix of the tool call log that `workspace` reflects.
    is_committed: bool = False

    def replay_tool_calls(self, state: BuildState) -> Workspace:
        """Execute the logged calls of `state` that the workspace lacks, and return the workspace.

        A checkpoint stores calls and not arrays. Replaying them after a restart runs no model,
        because every model result is cached.
        """
        with self.workspace.trace.suspend_recording():
            for entry in state["tool_call_log"][self.executed_call_count :]:
                call_tool(self.workspace, entry["phase"], entry["call"])
                self.executed_call_count += 1
        return self.workspace

    def commit_scene(self) -> None:
        """Add the trace and its images to the staging directory, and make that the scene."""
        staging_directory = self.workspace.staging_directory
        import_source = self.workspace.import_source
        source_spans = import_source.read_source_trace() if import_source else []
        self.workspace.trace.save(staging_directory / TRACE_FILE, source_spans)
        trace_images = self.resume_directory / CROPS_DIRECTORY
        if trace_images.exists():
            shutil.copytree(trace_images, staging_directory / CROPS_DIRECTORY, dirs_exist_ok=True)
        commit_build(staging_directory)
        self.is_committed = True


@contextmanager
def open_build_session(
    source: Path | SceneGraph,
    output_directory: Path,
    settings: Settings,
    progress: Progress,
    import_source: ImportSource | None = None,
    incremental_state: IncrementalState | None = None,
) -> Iterator[BuildSession]:
    """Open a build into `output_directory` from `source`: a capture's path, or an imported graph.

    `import_source` says where that graph came from. `incremental_state` comes from earlier builds
    of the same recording.
    """
    incremental_state = incremental_state or IncrementalState()
    schedule = BuildSchedule.from_settings(settings)
    # The cheapest checks run first. A damaged edit log would otherwise fail the build at its end.
    check_replaceable(output_directory)
    edit_log = read_edit_log(output_directory)
    parse_detection_prompts(settings.words)
    capture = open_capture(source, settings.capture_options) if isinstance(source, Path) else None
    providers = create_providers(settings) if settings.llm else None
    for provider in dict.fromkeys(providers or ()):
        provider.ping()

    config = None
    if capture:
        report = validate_capture(
            capture,
            progress,
            revisits=schedule.searches_every_frame,
            sample_cache=incremental_state.frame_samples,
        )
        if report.problems:
            raise CaptureError(
                "\n".join([f"A build from {source} would be wrong.", *report.problems])
            )
        for warning in report.warnings:
            progress.report_message(warning)
        config = _create_detection_config(
            report, settings, schedule, edit_log, incremental_state.keyframe_names
        )
        incremental_state.keyframe_names = config.frames.keyframe_names
        graph = _create_empty_graph(report)
    else:
        assert isinstance(source, SceneGraph)
        graph = source
    load_embedder(settings.models)

    with open_staging_directory(output_directory) as staging_directory:
        build_key = _compute_build_key(graph, config, settings)
        resume_directory = _prepare_resume_directory(output_directory, build_key)
        with (
            closing(ResultCache(output_directory / CACHE_DIRECTORY / "results.sqlite")) as cache,
            _open_checkpointer(resume_directory) as checkpointer,
        ):
            trace = Trace(resume_directory / JOURNAL_FILE)
            llm = None
            if providers:
                llm = LLMClient(*providers, resume_directory, cache, trace, schedule.max_requests)
            workspace = Workspace(
                scene_directory=output_directory,
                staging_directory=staging_directory,
                settings=settings,
                schedule=schedule,
                graph=graph,
                trace=trace,
                cache=cache,
                progress=progress,
                perception=_create_perception_state(config, staging_directory) if config else None,
                import_source=import_source,
                llm=llm,
                on_update=PreviewWriter(resume_directory).write_preview,
            )
            if llm:
                request_count, image_count = estimate_request_count(workspace, llm)
                progress.report_message(format_request_estimate(request_count, image_count, llm))
            session = BuildSession(
                workspace, _create_policy(workspace), checkpointer, resume_directory
            )
            try:
                yield session
            finally:
                if llm:
                    progress.report_message(str(llm.usage))
        if session.is_committed:
            remove_path(resume_directory)


def _create_detection_config(
    report: CaptureReport,
    settings: Settings,
    schedule: BuildSchedule,
    edit_log: list[Edit],
    preferred_keyframes: Collection[str],
) -> DetectionConfig:
    models = create_perception_models(settings)
    frames = ScanFrames.from_report(report, schedule.searches_every_frame, preferred_keyframes)
    overview = OverviewFrames.from_keyframes(frames, models, schedule.searches_every_frame)
    categories: dict[str, Category] = {}
    if examples := settings.examples + collect_annotated_examples(edit_log, report.capture):
        detector, categories = build_exemplar_detector(
            examples, report, create_feature_extractor(settings)
        )
        models = replace(models, detectors=[*models.detectors, detector])
    return DetectionConfig(frames, models, overview, categories, schedule.uses_object_context)


def _create_empty_graph(report: CaptureReport) -> SceneGraph:
    floor = report.manhattan_frame.floor
    return SceneGraph(
        format_version=FORMAT_VERSION,
        up=report.manhattan_frame.up.tolist(),
        floor=None if floor is None else round(floor, 3),
        nodes=[],
    )


def _create_perception_state(config: DetectionConfig, staging_directory: Path) -> PerceptionState:
    object_map = ObjectMap(config.frames, config.overview)
    crop_writer = CropWriter(staging_directory, config.frames.load_frame)
    return PerceptionState(config, object_map, crop_writer)


def _create_policy(workspace: Workspace) -> Policy:
    if workspace.llm is None:
        return RulePolicy()
    if workspace.schedule.uses_paper_policy:
        return PaperPolicy(workspace.llm)
    has_images = workspace.perception is not None
    return ModelPolicy(workspace.llm, has_images, workspace.schedule.links_sequentially)


@contextmanager
def _open_checkpointer(directory: Path) -> Iterator[SqliteSaver]:
    # None allows only LangGraph's safe types. By default, a crafted database could execute code.
    serializer = JsonPlusSerializer(allowed_msgpack_modules=None)
    path = directory / "checkpoints.sqlite"
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        yield SqliteSaver(connection, serde=serializer)


def _compute_build_key(
    graph: SceneGraph, config: DetectionConfig | None, settings: Settings
) -> str:
    """Return a content key that is equal only for two runs that would make the same calls."""
    scan_inputs: list[object] = []
    if config:
        scan_inputs.append(config.models.identities)
        for keyframe in config.frames.keyframes:
            camera = keyframe.view.camera
            scan_inputs += [keyframe.source.name, keyframe.sharpness, keyframe.view.depth_m]
            scan_inputs += [camera.intrinsics, camera.camera_to_world]
    options = settings.model_dump(mode="json", exclude={"max_requests", "timeout", "models"})
    return compute_content_key(
        version("funscene"), CHECKPOINT_VERSION, options, graph.to_json(), *scan_inputs
    )


def _prepare_resume_directory(output_directory: Path, build_key: str) -> Path:
    """Return the directory for checkpoints and the trace, emptied if it has another `build_key`."""
    directory = output_directory / CACHE_DIRECTORY / RESUME_DIRECTORY
    if not (directory / build_key).exists():
        remove_path(directory)
        directory.mkdir()
        (directory / build_key).touch()
    return directory
