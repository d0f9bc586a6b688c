"""The ground-truth file of a capture: its elements, its objects and their functional relations."""

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np

MIN_VISIBLE_PIXELS = 30
BOX_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class GroundTruthElement:
    """An interactive element. Vectors are (3,) in the world frame, and positions in meters."""

    name: str
    label: str  # handle, knob or light switch
    center: np.ndarray  # of the contact part: for a handle, the bar without its posts
    normal: np.ndarray
    moves: bool
    operates: str  # the name of an object
    frames_seen: int


@dataclass(frozen=True)
class GroundTruthObject:
    """An object, with its joint if it has one. Vectors are (3,) in the world frame, in meters."""

    name: str
    label: str
    center: np.ndarray
    size: np.ndarray  # along the world axes
    motion: Literal["slide", "hinge"] | None = None
    axis: np.ndarray | None = None  # of the joint; positive motion opens the object
    origin: np.ndarray | None = None  # a point on the joint axis


def compute_bounding_box(
    model: mujoco.MjModel, data: mujoco.MjData, geom_ids: Iterable[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3,) center and size of the axis-aligned box around `geom_ids`, in meters."""
    points = []
    for geom_id in geom_ids:
        if model.geom_type[geom_id] == mujoco.mjtGeom.mjGEOM_MESH:
            mesh_id = model.geom_dataid[geom_id]
            first_vertex = model.mesh_vertadr[mesh_id]
            local_points = model.mesh_vert[first_vertex:][: model.mesh_vertnum[mesh_id]]
        else:
            local_points = model.geom_aabb[geom_id, :3] + BOX_CORNERS * model.geom_aabb[geom_id, 3:]
        points.append(
            local_points @ data.geom_xmat[geom_id].reshape(3, 3).T + data.geom_xpos[geom_id]
        )
    min_corner, max_corner = np.vstack(points).min(axis=0), np.vstack(points).max(axis=0)
    return (min_corner + max_corner) / 2, max_corner - min_corner


def count_visible_frames(pixel_counts: np.ndarray, geom_ids: Sequence[int]) -> int:
    """Count the frames in which `geom_ids` together cover at least `MIN_VISIBLE_PIXELS`.

    `pixel_counts` is the (frames, geoms) array that `write_capture` returns.
    """
    return int((pixel_counts[:, list(geom_ids)].sum(axis=1) >= MIN_VISIBLE_PIXELS).sum())


def write_ground_truth(
    path: Path, elements: Sequence[GroundTruthElement], objects: Sequence[GroundTruthObject]
) -> None:
    """Write `elements` and `objects` to `path` as JSON, one entry per line, rounded to 0.1 mm."""

    def format_entries(entries: Sequence[GroundTruthElement] | Sequence[GroundTruthObject]) -> str:
        return ",\n".join(
            "  " + json.dumps(vars(entry), default=lambda array: (array.round(4) + 0.0).tolist())
            for entry in entries
        )

    path.write_text(
        f'{{"elements": [\n{format_entries(elements)}\n],\n'
        f'"objects": [\n{format_entries(objects)}\n]}}\n'
    )
