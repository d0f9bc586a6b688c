"""Independent training images of a room, with COCO boxes around the visible parts."""

from collections.abc import Iterator

import mujoco
import numpy as np

from funscene.sim.camera import RgbdCamera
from simulation.ground_truth import compute_bounding_box
from simulation.rooms.builder import LabeledPart, RoomBuilder
from simulation.rooms.camera_poses import DISTANCE_RANGE_M, sample_pose_facing_point
from simulation.sensor import simulate_color_image

# The relative frequency with which each category is the target of an image. Doors and handles also
# appear in most images of other targets.
SAMPLING_WEIGHTS = {
    "handle": 4,
    "cabinet door": 3,
    "door": 1.5,
    "outlet": 2,
    "light switch": 3,
    "appliance knob": 2,
    "power strip": 1,
    "radiator": 1,
    "lamp": 2.5,
    "ceiling light": 1.2,
}
CATEGORY_IDS = {name: index + 1 for index, name in enumerate(SAMPLING_WEIGHTS)}
_CATEGORY_BY_LABEL = {
    "drawer": "cabinet door",
    "oven door": "cabinet door",
    "knob": "appliance knob",
}
MIN_BOX_PIXELS = 16
MIN_BOX_SIDE_PX = 3
MAX_POSE_ATTEMPTS = 2000
ATTEMPTS_PER_TARGET = 30


def render_training_images(
    room: RoomBuilder, model: mujoco.MjModel, data: mujoco.MjData, image_count: int
) -> Iterator[tuple[np.ndarray, list[dict]]]:
    """Yield `image_count` (H, W, 3) uint8 RGB images, each with its COCO annotations.

    `model` and `data` are the compiled `room`. The annotations have no `id` or `image_id`.
    """
    parts = [part for part in room.parts if _get_category(part) in CATEGORY_IDS]
    categories = [_get_category(part) for part in parts]
    weights = np.array([SAMPLING_WEIGHTS[name] / categories.count(name) for name in categories])
    with RgbdCamera(model, data) as camera:
        for _ in range(image_count):
            for attempt in range(MAX_POSE_ATTEMPTS):
                # Retry each target, so that rejection sampling does not undersample those that few
                # poses can view.
                if attempt % ATTEMPTS_PER_TARGET == 0:
                    target_part = parts[room.rng.choice(len(parts), p=weights / weights.sum())]
                center, size = compute_bounding_box(model, data, target_part.geom_ids)
                normal = data.xmat[target_part.body.id].reshape(3, 3)[:, 1]
                pose = sample_pose_facing_point(
                    room, center, normal, np.clip(size.max(), DISTANCE_RANGE_M[0], 1.5)
                )
                if pose is None:
                    continue
                rendered = camera.render_image(pose)
                if rendered.depth.min() > 0.25 and _create_annotation(
                    target_part, rendered.geom_ids
                ):
                    break
            else:
                raise RuntimeError(
                    f"Found no unobstructed view of any part in {MAX_POSE_ATTEMPTS} attempts"
                )
            color = simulate_color_image(
                rendered, room.rng, room.sample_uniform(0.3, 1.0), room.sample_uniform(0.5, 4)
            )
            annotations = (_create_annotation(part, rendered.geom_ids) for part in parts)
            yield color, [annotation for annotation in annotations if annotation]


def _get_category(part: LabeledPart) -> str:
    return _CATEGORY_BY_LABEL.get(part.label, part.label)


def _create_annotation(part: LabeledPart, geom_ids: np.ndarray) -> dict | None:
    rows, columns = np.nonzero(np.isin(geom_ids, part.geom_ids))
    if len(rows) < MIN_BOX_PIXELS:
        return None
    width, height = int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1
    if min(width, height) < MIN_BOX_SIDE_PX:
        return None
    return {
        "category_id": CATEGORY_IDS[_get_category(part)],
        "bbox": [int(columns.min()), int(rows.min()), width, height],
        "area": len(rows),
        "iscrowd": 0,
    }
