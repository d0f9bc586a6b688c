"""Ground truth for a random room's capture."""

import itertools

import mujoco
import numpy as np

from simulation.ground_truth import (
    GroundTruthElement,
    GroundTruthObject,
    compute_bounding_box,
    count_visible_frames,
)
from simulation.rooms.builder import RoomBuilder


def compute_room_ground_truth(
    room: RoomBuilder, model: mujoco.MjModel, data: mujoco.MjData, pixel_counts: np.ndarray
) -> tuple[list[GroundTruthElement], list[GroundTruthObject]]:
    """Return the parts that are visible in any frame, and the objects that those operate.

    `pixel_counts` is the (frames, geoms) array that `write_capture` returns. The model has no
    joints, so `moves` and `motion` describe the corresponding real furniture. The wiring is not
    observable in the images: lights are assigned to switches round-robin, ceiling lights first.
    """
    lights = itertools.cycle(
        [part for label in ("ceiling light", "lamp") for part in room.parts if part.label == label]
    )
    frame_counts = {
        part.name: count_visible_frames(pixel_counts, part.geom_ids) for part in room.parts
    }
    elements = []
    object_parts = []
    for part in room.parts:
        operated_part = next(lights) if part.label == "light switch" else part.operates
        if operated_part is None:
            object_parts.append(part)
        elif frame_counts[part.name]:
            center = data.geom_xpos[part.geom_ids[0]]
            normal = data.xmat[part.body.id].reshape(3, 3)[:, 1]
            elements.append(
                GroundTruthElement(
                    part.name,
                    part.label,
                    center,
                    normal,
                    True,
                    operated_part.name,
                    frame_counts[part.name],
                )
            )

    objects = []
    for part in object_parts:
        if frame_counts[part.name] or any(element.operates == part.name for element in elements):
            center, size = compute_bounding_box(model, data, part.geom_ids)
            axis = origin = None
            if part.motion:
                rotation = data.xmat[part.body.id].reshape(3, 3)
                axis = rotation @ part.axis
                origin = rotation @ part.origin + data.xpos[part.body.id]
            objects.append(
                GroundTruthObject(part.name, part.label, center, size, part.motion, axis, origin)
            )
    return elements, objects
