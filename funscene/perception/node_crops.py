"""Outlined image crops of nodes, for a vision model and for a scene's `crops/` directory."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from funscene.memory.cached_llm import LLMClient
from funscene.memory.scene_directory import CROPS_DIRECTORY
from funscene.perception.scan_frames import FrameLoader
from funscene.scene.graph import Node, NodeView
from funscene.scene.schedule import BuildSchedule
from funscene.visualization.crops import create_outlined_crop

MAX_STORED_VIEWS = 3
STORED_CROP_SIDE_PX = 256
JPEG_QUALITY = 88
# A crop's size as a multiple of the node's 2D box, by node kind.
CLOSE_CROP_SCALE = {"element": 3.0, "object": 1.4}
WIDE_CROP_SCALE = {"element": 7.0, "object": 2.4}


def can_use_contact_sheets(llm: LLMClient, schedule: BuildSchedule) -> bool:
    """Return whether one request to the vision model may show many crops or frames."""
    return schedule.allows_contact_sheets and llm.vision.supports_contact_sheets


def render_node_crop(
    node: Node, view_rank: int, scale: float, side_px: int, load_frame: FrameLoader
) -> Image.Image:
    """Crop `node` from its view of `view_rank` (0 is the best), or from its last if it has fewer.

    The crop is `scale` times the view's box, and at most `side_px` on a side.
    """
    view = (node.views or [])[: view_rank + 1][-1]
    return create_outlined_crop(load_frame(view.frame).rgb, view.box_xyxy, scale, side_px)


def get_crop_path(node_id: str, view_rank: int) -> str:
    """Return the path of a stored crop, relative to the scene directory."""
    return f"{CROPS_DIRECTORY}/{node_id}-{view_rank + 1}.jpg"


def select_stored_views(node: Node) -> list[NodeView]:
    """Return copies of the best `MAX_STORED_VIEWS` views of `node`, with their `crop` paths set."""
    return [
        view.model_copy(update={"crop": get_crop_path(node.id, rank)})
        for rank, view in enumerate((node.views or [])[:MAX_STORED_VIEWS])
    ]


class CropWriter:
    """Writes the crops of nodes under `scene_directory`, skipping those that are up to date."""

    def __init__(self, scene_directory: Path, load_frame: FrameLoader) -> None:
        self._scene_directory = scene_directory
        self._load_frame = load_frame
        self._written_views: dict[Path, NodeView] = {}

    def write_crops(self, nodes: Sequence[Node]) -> None:
        """Write a JPEG file for each stored view of `nodes`, loading each frame once."""
        (self._scene_directory / CROPS_DIRECTORY).mkdir(exist_ok=True)
        entries = [
            (view, rank, node)
            for node in nodes
            for rank, view in enumerate(select_stored_views(node))
        ]
        for view, rank, node in sorted(entries, key=lambda entry: entry[0].frame):
            path = self._scene_directory / get_crop_path(node.id, rank)
            if self._written_views.get(path) != view:
                scale = CLOSE_CROP_SCALE[node.kind]
                image = render_node_crop(node, rank, scale, STORED_CROP_SIDE_PX, self._load_frame)
                image.save(path, quality=JPEG_QUALITY)
                self._written_views[path] = view
