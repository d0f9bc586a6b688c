"""Camera poses in a random room: for independent images, and along a capture's path."""

import numpy as np

from simulation.handheld import Waypoint, compute_look_at_pose, sample_handheld_path
from simulation.rooms.builder import RoomBuilder
from simulation.rooms.layout import MAX_FURNITURE_DEPTH_M

DISTANCE_RANGE_M = (0.5, 2.5)
MAX_ROLL_DEGREES = 10


def sample_pose_facing_point(
    room: RoomBuilder, point: np.ndarray, normal: np.ndarray, min_distance: float
) -> np.ndarray | None:
    """Return a random 4x4 camera-to-world pose that views `point`, or None on rejection.

    The camera is at least `min_distance` meters from `point`, within 1 radian of the azimuth of
    `normal`. A sample is rejected if it is too steep, or too near a wall to clear the furniture.
    """
    distance = np.exp(room.sample_uniform(np.log(min_distance), np.log(DISTANCE_RANGE_M[1])))
    yaw = np.arctan2(normal[1], normal[0]) + room.sample_uniform(-1.0, 1.0)
    camera_z = room.sample_uniform(0.7, 1.75)
    height_offset = camera_z - point[2]
    if abs(height_offset) > 0.7 * distance:
        return None
    horizontal_distance = np.sqrt(distance**2 - height_offset**2)
    camera_position = point + (
        horizontal_distance * np.cos(yaw),
        horizontal_distance * np.sin(yaw),
        height_offset,
    )
    if min(*camera_position[:2], *(room.size - camera_position)[:2]) < MAX_FURNITURE_DEPTH_M + 0.05:
        return None
    target = point + distance * room.rng.uniform(-0.25, 0.25, 3)
    return compute_look_at_pose(
        camera_position, target, room.sample_uniform(-MAX_ROLL_DEGREES, MAX_ROLL_DEGREES)
    )


def sample_capture_path(room: RoomBuilder) -> list[np.ndarray]:
    """Return 42 camera-to-world poses that cover the two furnished walls of `room`.

    The path is a distant pass, a close return pass along the top, and a close pass along the
    bottom.
    """
    width, depth, _ = room.size

    def create_pass(
        wall_distance: float, camera_z: float, target_z: float
    ) -> list[tuple[tuple, tuple]]:
        corner_x = width - wall_distance
        return [
            ((min(1.2, corner_x - 0.3), wall_distance, camera_z), (1.2, 0.3, target_z)),
            ((corner_x, wall_distance, camera_z), (width - 0.6, 0.6, target_z)),
            (
                (corner_x, max(depth - 0.8, wall_distance + 0.3), camera_z),
                (width - 0.3, depth - 0.7, target_z),
            ),
        ]

    viewpoints = (
        create_pass(2.4, 1.5, 1.35)
        + create_pass(1.5, 1.5, 1.4)[::-1]
        + create_pass(1.55, 1.15, 0.62)
    )
    frame_indices = (0, 4, 8, 10, 17, 24, 27, 34, 41)
    return sample_handheld_path(
        [
            Waypoint(frame_index, *viewpoint)
            for frame_index, viewpoint in zip(frame_indices, viewpoints, strict=True)
        ],
        room.rng,
    )
