"""Routes that read a scene: its status, graph, point cloud and images."""

import io
import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse

from funscene.app.web.server_state import ServerState, ServerStateDependency
from funscene.export.page_data import PageData
from funscene.memory.build_status import (
    PREVIEW_CLOUD_FILE,
    PREVIEW_GRAPH_FILE,
    is_building,
    mark_watched,
)
from funscene.memory.keyframes import find_keyframe_image, read_keyframes
from funscene.memory.point_cloud import POINT_DTYPE, read_cloud
from funscene.memory.scene_directory import CLOUD_FILE, GRAPH_FILE, JOURNAL_FILE
from funscene.relations.graph_index import GraphIndex
from funscene.scene.graph import read_graph
from funscene.tools.queries import open_crop, resolve_crop_path
from funscene.visualization.crops import create_outlined_crop

CROP_CONTEXT_SCALE = 3
CROP_SIZE_PX = 256
router = APIRouter(prefix="/api")
IndexParameter = Annotated[int, Query(ge=0, le=10**6)]


def _get_modification_time(path: Path | None) -> str:
    return str(path.stat().st_mtime_ns) if path else ""


def _get_page_data(state: ServerState, preview: bool) -> PageData:
    if not preview:
        return state.page_data
    graph_path = state.find_resume_file(PREVIEW_GRAPH_FILE)
    cloud_path = state.find_resume_file(PREVIEW_CLOUD_FILE)
    if graph_path is None:
        raise HTTPException(404, "No build is running.")
    graph_index = GraphIndex(read_graph(graph_path))
    return PageData(graph_index, read_cloud(cloud_path) if cloud_path else np.zeros(0, POINT_DTYPE))


def _create_jpeg_response(path: Path | None) -> Response:
    if path is None:
        raise HTTPException(404, "The image does not exist.")
    return FileResponse(path, media_type="image/jpeg")


@router.get("/status")
def get_status(state: ServerStateDependency) -> dict[str, Any]:
    """Return the status that the page polls. It reloads the room when `version` changes."""
    mark_watched(state.scene_directory)
    is_build_running = is_building(state.scene_directory)
    preview_path = state.find_resume_file(PREVIEW_GRAPH_FILE) if is_build_running else None
    version: str | None
    if preview_path:
        version = _get_modification_time(preview_path)
        cloud_path = state.find_resume_file(PREVIEW_CLOUD_FILE)
    else:
        has_graph = (state.scene_directory / GRAPH_FILE).exists()
        version = state.scene.store.version if has_graph else None
        cloud_path = state.find_file(CLOUD_FILE)
    journal_version = None
    if is_build_running:
        journal_version = _get_modification_time(state.find_resume_file(JOURNAL_FILE))
    return {
        "name": state.scene_directory.name,
        "version": version,
        "cloud": _get_modification_time(cloud_path),
        "preview": bool(preview_path),
        "building": journal_version,
        "models": list(state.providers),
    }


@router.get("/room")
def get_room(state: ServerStateDependency, preview: bool = False) -> Response:
    """Return `PageData.serialize_room` for the scene, or with `preview` for the running build."""
    room = _get_page_data(state, preview).serialize_room()
    return Response(json.dumps(room), media_type="application/json")


@router.get("/points")
def get_point_chunk(
    state: ServerStateDependency, chunk: IndexParameter, preview: bool = False
) -> Response:
    """Return the point cloud's chunk with index `chunk`, in `PageData`'s binary encoding."""
    body = _get_page_data(state, preview).encode_point_chunk(chunk)
    return Response(body, media_type="application/octet-stream")


@router.get("/crop")
def get_crop(state: ServerStateDependency, name: str) -> Response:
    """Return the stored crop whose file name is `name`."""
    return _create_jpeg_response(resolve_crop_path(state.scene_directory, name))


@router.get("/keyframes")
def list_keyframes(state: ServerStateDependency) -> list[dict[str, Any]]:
    """Return each stored keyframe's name and size in pixels."""
    keyframes = read_keyframes(state.scene_directory)
    return [keyframe.model_dump(include={"name", "size_wh"}) for keyframe in keyframes]


@router.get("/keyframe")
def get_keyframe(state: ServerStateDependency, number: IndexParameter) -> Response:
    """Return the image of the keyframe at index `number`."""
    return _create_jpeg_response(find_keyframe_image(state.scene_directory, number))


@router.get("/view")
def render_node_crop(state: ServerStateDependency, node: str) -> Response:
    """Crop the node with id `node` from a keyframe. User-annotated nodes have no crop file."""
    keyframes = read_keyframes(state.scene_directory)
    indices_by_name = {keyframe.name: index for index, keyframe in enumerate(keyframes)}
    views = state.scene.store.snapshot.graph_index.get_nodes([node])[0].views or []
    view = next((view for view in views if view.frame in indices_by_name), None)
    if view is None:
        return Response(status_code=204)
    index = indices_by_name[view.frame]
    if not (image_path := find_keyframe_image(state.scene_directory, index)):
        return Response(status_code=204)
    rgb = np.asarray(open_crop(image_path))
    box_xyxy = np.multiply(view.box_xyxy, rgb.shape[1] / keyframes[index].size_wh[0])
    jpeg = io.BytesIO()
    create_outlined_crop(rgb, box_xyxy.tolist(), CROP_CONTEXT_SCALE, CROP_SIZE_PX).save(
        jpeg, "JPEG"
    )
    return Response(jpeg.getvalue(), media_type="image/jpeg")
