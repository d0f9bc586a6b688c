"""Exports the web page and a scene as one self-contained HTML file."""

import base64
import json
import re
from pathlib import Path
from typing import Any

from funscene.api import Scene
from funscene.export.page_data import STATIC_DIRECTORY, PageData
from funscene.scene.transform import Transform
from funscene.tools.queries import resolve_crop_path

MAX_EMBEDDED_CHUNKS = 4
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src "
    "'unsafe-inline'; img-src data:; connect-src data:"
)


def write_html(scene: Scene, transform: Transform, path: Path) -> None:
    """Write `scene` to `path`. The page reports node positions in the frame of `transform`."""
    # Only "<" can end the text of a script element.
    scene_json = json.dumps(_serialize_scene(scene, transform)).replace("<", "\\u003c")
    # A module in a data: URL cannot use relative imports, so an import map names each module.
    module_urls = {
        f"page/{file.relative_to(STATIC_DIRECTORY).as_posix()}": _to_data_url(
            re.sub(rb'from "\./', b'from "page/', file.read_bytes()), "text/javascript"
        )
        for file in [*STATIC_DIRECTORY.glob("*.js"), STATIC_DIRECTORY / "vendor" / "three.js"]
    }
    inline_assets = (
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">\n'
        f"<style>{(STATIC_DIRECTORY / 'page.css').read_text('utf-8')}</style>\n"
        f'<script type="application/json" id="saved">{scene_json}</script>\n'
        f'<script type="importmap">{json.dumps({"imports": module_urls})}</script>\n'
        '<script type="module">import "page/main.js";</script>'
    )
    template = (STATIC_DIRECTORY / "index.html").read_text("utf-8")
    page = re.sub(r"(?s)<!-- files -->.*<!-- /files -->", lambda _: inline_assets, template)
    path.write_text(page, "utf-8")


def _serialize_scene(scene: Scene, transform: Transform) -> dict[str, Any]:
    """Return the room, crops and point chunks that the page would otherwise request over HTTP."""
    snapshot = scene.store.snapshot
    page_data = PageData(snapshot.graph_index, snapshot.cloud)
    room = page_data.serialize_room()
    room.update(name=scene.path.name, frame=transform.name)
    room["chunks"] = min(room["chunks"], MAX_EMBEDDED_CHUNKS)
    crop_urls = {}
    for node in room["nodes"]:
        node["center"] = transform.transform_point(node["center"])
        node.pop("motion", None)
        for view in node.get("views", []):
            if crop_path := resolve_crop_path(scene.path, view.pop("crop", None)):
                view["crop"] = crop_path.name
                crop_urls[crop_path.name] = _to_data_url(crop_path.read_bytes(), "image/jpeg")
    chunk_urls = [
        _to_data_url(page_data.encode_point_chunk(index), "application/octet-stream")
        for index in range(room["chunks"])
    ]
    return {"room": room, "crops": crop_urls, "points": chunk_urls}


def _to_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
