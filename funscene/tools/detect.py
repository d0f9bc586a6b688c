"""The `detect` tool: runs the detectors, and back-projects each box to a 3D observation."""

from collections import Counter
from contextlib import closing

from pydantic import BaseModel, Field

from funscene.ontology.categories import get_category
from funscene.perception.detection import run_searches, select_pending_searches
from funscene.perception.detection_prompts import (
    DetectionPrompt,
    get_prompt_roles,
    parse_detection_prompts,
)
from funscene.perception.search_planning import (
    Search,
    plan_keyframe_searches,
    plan_redetection_searches,
)
from funscene.tools.workspace import Workspace

MAX_PROMPTS = 120
MAX_REDETECTED_NODES = 24
FIXED_VOCABULARY_NOTE = (
    "This detector's classes are fixed. `words` only ranks their categories first in `tentative`."
)


class DetectRequest(BaseModel, extra="forbid"):
    """Detect objects and their operable parts. Then call fuse to turn detections into nodes."""

    words: list[DetectionPrompt] = Field(
        [],
        max_length=MAX_PROMPTS,
        description="What to detect. Leave it empty for the default categories.",
    )
    inside: list[str] = Field(
        [],
        max_length=MAX_REDETECTED_NODES,
        description="Ids of objects to search again for parts, or of tentative elements to confirm "
        "or refute, in enlarged crops of the best frames. Leave it empty to search all keyframes.",
    )


class DetectResult(BaseModel):
    """What one `detect` call added."""

    image_count: int  # Images that had not been searched in this way before.
    observation_counts: dict[str, int]  # By category name.
    note: str | None = None


def run_detect_tool(workspace: Workspace, request: DetectRequest) -> DetectResult:
    """Run the searches of `request`, and queue their observations for the next `fuse` call."""
    state = workspace.require_perception()
    if request.inside:
        searches = _plan_redetection(workspace, request)
        for search in searches:
            state.object_map.record_searched_view(search.sample, search.region)
    else:
        user_prompts = parse_detection_prompts(workspace.settings.words)
        searches = plan_keyframe_searches(state.frames, request.words, user_prompts)
        state.are_keyframes_processed = True
    roles = get_prompt_roles(request.words)
    state.requested_categories |= {get_category(name, role).name for name, role in roles.items()}

    results = []
    title = "Re-detecting" if request.inside else "Detecting"
    pending_searches = select_pending_searches(searches, state.config, state.completed_run_keys)
    pipeline = run_searches(pending_searches, state.config, workspace.cache, workspace.trace)
    with closing(pipeline):
        for _ in workspace.progress.track_items(pending_searches, title):
            result = next(pipeline)
            results.append(result)
            state.unfused_results.append(result)
            state.completed_run_keys |= result.detector_run_keys
            if not request.inside:
                workspace.on_update(workspace)

    counts = Counter(
        observation.category.name for result in results for observation in result.observations
    )
    are_words_ignored = request.words and not state.config.models.is_open_vocabulary
    return DetectResult(
        image_count=len(results),
        observation_counts=dict(counts.most_common()),
        note=FIXED_VOCABULARY_NOTE if are_words_ignored else None,
    )


def _plan_redetection(workspace: Workspace, request: DetectRequest) -> list[Search]:
    state = workspace.require_perception()
    tracks = state.object_map.get_tracks()
    is_open_vocabulary = state.config.models.is_open_vocabulary
    return [
        search
        for node in workspace.resolve_nodes(request.inside, include_tentative=True)
        for search in plan_redetection_searches(
            state.frames, node, tracks.get(node.id), request.words, is_open_vocabulary
        )
    ]
