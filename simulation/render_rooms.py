"""Render random rooms, as a COCO dataset for training or as captures with ground truth.

MUJOCO_GL=osmesa python -m simulation.render_rooms OUT --rooms 80 --views 3 --seed 0
MUJOCO_GL=osmesa python -m simulation.render_rooms OUT --rooms 3 --seed 1 --captures
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

from funscene.sim.camera import IMAGE_HEIGHT, IMAGE_WIDTH
from simulation.ground_truth import write_ground_truth
from simulation.rooms.builder import RoomBuilder
from simulation.rooms.camera_poses import sample_capture_path
from simulation.rooms.layout import generate_room
from simulation.rooms.room_truth import compute_room_ground_truth
from simulation.rooms.training_images import CATEGORY_IDS, render_training_images
from simulation.seven_scenes import write_capture

type CompiledRoom = tuple[str, RoomBuilder, mujoco.MjModel, mujoco.MjData]  # starts with its name


def build_rooms(room_count: int, seed: int, for_capture: bool) -> Iterator[CompiledRoom]:
    """Yield `room_count` compiled rooms for `seed`. See `generate_room` for `for_capture`."""
    for index in range(room_count):
        # Each room has its own seed, so it does not depend on the view count of earlier rooms.
        room = generate_room(np.random.default_rng([seed, index]), for_capture)
        model = room.spec.compile()
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        print(f"room {index + 1} of {room_count}", file=sys.stderr)
        yield f"room-{seed}-{index:03d}", room, model, data


def write_coco_dataset(
    output_directory: Path, rooms: Iterable[CompiledRoom], views_per_room: int
) -> None:
    """Write `views_per_room` images of each room, and `annotations.json`, in the COCO format."""
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    images: list[dict] = []
    annotations: list[dict] = []
    for room_name, room, model, data in rooms:
        for view_index, (color, image_annotations) in enumerate(
            render_training_images(room, model, data, views_per_room)
        ):
            image_id = len(images) + 1
            file_name = f"{room_name}-{view_index}.jpg"
            Image.fromarray(color).save(output_directory / "images" / file_name, quality=90)
            images.append(
                {
                    "id": image_id,
                    "file_name": file_name,
                    "width": IMAGE_WIDTH,
                    "height": IMAGE_HEIGHT,
                    "place": room_name,
                }
            )
            for annotation in image_annotations:
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, **annotation})
    categories = [{"id": category_id, "name": name} for name, category_id in CATEGORY_IDS.items()]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (output_directory / "annotations.json").write_text(json.dumps(coco))


def write_captures(output_directory: Path, rooms: Iterable[CompiledRoom]) -> None:
    """Write each room as a 7-Scenes capture with a `truth.json`, in its own subdirectory."""
    for room_name, room, model, data in rooms:
        pixel_counts = write_capture(
            output_directory / room_name, model, data, sample_capture_path(room), room.rng
        )
        write_ground_truth(
            output_directory / room_name / "truth.json",
            *compute_room_ground_truth(room, model, data, pixel_counts),
        )


def main() -> None:
    """Parse the command line, and render the rooms."""
    parser = argparse.ArgumentParser(description="Render procedurally generated rooms.")
    parser.add_argument("output_directory", metavar="OUT", type=Path)
    parser.add_argument("--rooms", type=int, default=80)
    parser.add_argument("--views", type=int, default=3, help="images per room, without --captures")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--captures", action="store_true", help="write a 7-Scenes capture per room")
    arguments = parser.parse_args()
    if arguments.rooms < 1 or arguments.views < 1 or arguments.seed < 0:
        parser.error("--rooms and --views must be at least 1, and --seed at least 0")

    rooms = build_rooms(arguments.rooms, arguments.seed, arguments.captures)
    if arguments.captures:
        write_captures(arguments.output_directory, rooms)
    else:
        write_coco_dataset(arguments.output_directory, rooms, arguments.views)


if __name__ == "__main__":
    main()
