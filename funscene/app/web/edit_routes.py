"""Routes that read and append to a scene's edit log."""

from typing import Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from funscene.agent.chat.tool_registry import CorrectionRequest, create_correction_edit
from funscene.app.web.server_state import ServerStateDependency
from funscene.memory.keyframes import read_keyframes
from funscene.scene.edits import Edit
from funscene.scene.errors import RequestError
from funscene.scene.graph import Vector
from funscene.scene.transform import Transform
from funscene.store.annotation import create_mark_edit
from funscene.tools.queries import QueryContext

router = APIRouter(prefix="/api")


class EditRequest(CorrectionRequest):
    """A correction, with the center of each node in `ids` as the page shows it.

    A rebuild reassigns ids, so `centers` detects a stale page (optimistic concurrency control).
    """

    centers: list[Vector]


class AnnotationRequest(BaseModel, allow_inf_nan=False):
    """A box, in pixels, that the user drew and labeled in the keyframe named `frame`."""

    frame: str
    box_xyxy: tuple[float, float, float, float]
    label: str


class UndoRequest(BaseModel):
    """The id of the edit to undo."""

    id: str = Field(max_length=100)


@router.get("/edits")
def list_edits(state: ServerStateDependency) -> list[dict[str, Any]]:
    """Return the active edits. `unmatched` is the reason why one could not be applied, if any."""
    errors_by_id = {entry.id: entry.unmatched for entry in state.scene.graph.applied_edits or []}
    fields = {"id", "time", "source", "summary"}
    return [
        edit.model_dump(include=fields) | {"unmatched": errors_by_id.get(edit.id)}
        for edit in state.scene.edits()
    ]


@router.post("/edits")
def create_edit(state: ServerStateDependency, request: EditRequest) -> Edit:
    """Apply and return a correction, or respond with 409 if `request.centers` is out of date."""
    snapshot = state.scene.store.snapshot
    nodes = [snapshot.graph_index.nodes.get(node_id) for node_id in request.ids]
    if [node.center if node else None for node in nodes] != request.centers:
        raise HTTPException(409, "That node changed after the page loaded it. Check it and retry.")
    edit = create_correction_edit(QueryContext(snapshot, Transform()), request)
    state.scene.apply(edit)
    return edit


@router.post("/marks")
def create_annotation(state: ServerStateDependency, request: AnnotationRequest) -> Edit:
    """Add a node for the annotated box, and return the edit."""
    keyframes = read_keyframes(state.scene_directory)
    keyframe = next((keyframe for keyframe in keyframes if keyframe.name == request.frame), None)
    if keyframe is None:
        raise RequestError(f"The scene has no keyframe {request.frame!r}.")
    edit = create_mark_edit(state.scene.store.snapshot, keyframe, request.box_xyxy, request.label)
    state.scene.apply(edit)
    return edit


@router.post("/undo")
def undo_edit(state: ServerStateDependency, request: UndoRequest) -> Edit:
    """Undo the edit `request.id`, and return the log entry that records the undo."""
    return state.scene.undo(request.id)
