"""Routes for the traces of builds and conversations, and for comparing two builds.

The `run` parameter is `build`, `running` (an unfinished build) or a conversation's name. `about`
restricts a trace to the provenance of the node or edge with that id.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException

from funscene.app.provenance import filter_provenance_spans
from funscene.app.web.server_state import ServerState, ServerStateDependency
from funscene.memory.scene_directory import (
    CACHE_DIRECTORY,
    CONVERSATIONS_DIRECTORY,
    GRAPH_FILE,
    JOURNAL_FILE,
    PREVIOUS_BUILD_DIRECTORY,
    TRACE_FILE,
    resolve_safe_path,
)
from funscene.memory.trace import TraceSpan, read_trace
from funscene.scene.graph import read_graph

MAX_LISTED_RUNS = 50
MAX_HINT_CHARACTERS = 90
router = APIRouter(prefix="/api")


@lru_cache(maxsize=4)
def _read_trace_cached(path: Path, _modification_time_ns: int) -> list[TraceSpan]:
    return read_trace(path)


def _read_spans(path: Path | None) -> list[TraceSpan]:
    return _read_trace_cached(path, path.stat().st_mtime_ns) if path else []


def _get_run_spans(state: ServerState, run: str, subject_id: str | None) -> list[TraceSpan]:
    match run:
        case "build":
            path = state.find_file(TRACE_FILE)
        case "running":
            path = state.find_resume_file(JOURNAL_FILE)
        case _:
            path = state.find_file(CONVERSATIONS_DIRECTORY, f"{run}.jsonl")
    spans = _read_spans(path)
    return filter_provenance_spans(spans, state.scene.graph, subject_id) if subject_id else spans


def _format_hint(span: TraceSpan) -> str:
    """Return a short caption: the span's frame name or input text, or the tools a policy called."""
    input_text = span.input
    if isinstance(span.input, dict):
        input_text = span.input.get("frame") or span.input.get("text")
    if isinstance(input_text, str):
        return input_text[:MAX_HINT_CHARACTERS]
    if span.type == "policy" and isinstance(span.output, list):
        return ", ".join(map(str, span.output))[:MAX_HINT_CHARACTERS]
    return ""


@router.get("/runs")
def list_runs(state: ServerStateDependency) -> list[dict[str, str]]:
    """Return the runs that have a trace: the builds, and then conversations, latest first."""
    runs = []
    if state.find_resume_file(JOURNAL_FILE):
        runs.append({"run": "running", "title": "Unfinished build"})
    if (state.scene_directory / GRAPH_FILE).exists():
        runs.append({"run": "build", "title": "Build"})
        for name in reversed(state.scene.conversations()[-MAX_LISTED_RUNS:]):
            if path := state.find_file(CONVERSATIONS_DIRECTORY, f"{name}.jsonl"):
                title = next(filter(None, map(_format_hint, read_trace(path))), "Task")
                timestamp = f"{name[:10]} {name[11:13]}:{name[13:15]}"
                runs.append({"run": name, "title": title, "when": timestamp})
    return runs


@router.get("/trace")
def get_trace(
    state: ServerStateDependency, run: str, about: str | None = None
) -> list[dict[str, Any]]:
    """Return the spans of `run` without their payloads, which `get_span` serves."""
    return [
        span.model_dump(exclude={"input", "output", "crops"}) | {"hint": _format_hint(span)}
        for span in _get_run_spans(state, run, about)
    ]


@router.get("/step")
def get_span(
    state: ServerStateDependency, run: str, id: int, about: str | None = None
) -> TraceSpan:
    """Return the span `id` of `run`, with its payloads."""
    for span in _get_run_spans(state, run, about):
        if span.id == id:
            return span
    raise HTTPException(404, f"The trace has no step {id}.")


def _list_comparison_builds(state: ServerState) -> list[tuple[str, Path]]:
    builds = [(directory.name, directory) for directory in state.comparison_directories]
    if state.find_file(CACHE_DIRECTORY, PREVIOUS_BUILD_DIRECTORY, GRAPH_FILE):
        previous_directory = state.scene_directory / CACHE_DIRECTORY / PREVIOUS_BUILD_DIRECTORY
        builds.append(("The previous build", previous_directory))
    return builds


@router.get("/builds")
def list_builds(state: ServerStateDependency) -> list[str]:
    """Return the titles of the builds that the scene can be compared with."""
    return [title for title, _ in _list_comparison_builds(state)]


@router.get("/compare")
def compare_builds(state: ServerStateDependency, other: int) -> dict[str, Any]:
    """Compare the scene's graph and costs with those of entry `other` of `list_builds`."""
    # Imported here because SciPy is slow to import.
    from funscene.evaluation.compare import compare_graphs, summarize_build_costs

    builds = _list_comparison_builds(state)
    if not 0 <= other < len(builds):
        raise HTTPException(404, f"There is no build with index {other}.")
    _, other_directory = builds[other]
    graph = state.scene.graph
    other_graph = read_graph(other_directory / GRAPH_FILE)
    spans = _read_spans(state.find_file(TRACE_FILE))
    other_spans = _read_spans(resolve_safe_path(other_directory, TRACE_FILE))
    costs = [summarize_build_costs(graph, spans), summarize_build_costs(other_graph, other_spans)]
    return compare_graphs(graph, other_graph) | {"costs": costs}
