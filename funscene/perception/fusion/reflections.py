"""Finds the tracks that are mirror reflections of other tracks.

A depth sensor measures a reflection as geometry behind the wall. A track is a reflection if
another track of the same family has a similar size and height, a wall lies on the plane halfway
between the two, and every camera that observed the track was on the other side of that wall.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import KDTree

from funscene.perception.fusion.scene_point_cloud import ScenePointCloud
from funscene.perception.fusion.track import Track
from funscene.scene.geometry import compute_facing_axes

PAIR_DISTANCE_RANGE_M = (0.4, 8.0)  # between an instance and its reflection
MAX_HEIGHT_DIFFERENCE_M = 0.08
WALL_TOLERANCE_M = 0.06  # between a wall point and the mirror plane
WALL_SEARCH_RADIUS_M = 1.2  # around the point where the line of sight crosses the mirror plane
MIN_WALL_POINTS = 25  # both to the left and to the right of that point


def find_reflections(
    tracks: Sequence[Track],
    point_cloud: ScenePointCloud,
    get_camera_position: Callable[[str], np.ndarray],
) -> set[Track]:
    """Return the reflections among `tracks`.

    `get_camera_position` maps a frame's name to the (3,) world position of its camera.
    """
    tracks_by_family = defaultdict(list)
    for track in tracks:
        tracks_by_family[track.category.family].append(track)
    reflections = set()
    for family_tracks in tracks_by_family.values():
        tree = KDTree([track.box.center for track in family_tracks])
        for first_index, second_index in tree.query_pairs(PAIR_DISTANCE_RANGE_M[1]):
            first, second = family_tracks[first_index], family_tracks[second_index]
            for original, candidate in ((first, second), (second, first)):
                if _is_reflection(original, candidate, point_cloud, get_camera_position):
                    reflections.add(candidate)
    return reflections


def _is_reflection(
    original: Track,
    candidate: Track,
    point_cloud: ScenePointCloud,
    get_camera_position: Callable[[str], np.ndarray],
) -> bool:
    """Whether `candidate` is the mirror image of `original`."""
    up = original.box.axes[:, 1]
    displacement = original.box.center - candidate.box.center
    is_similar_size = 0.6 < original.box.size.max() / candidate.box.size.max() < 1.6
    if (
        abs(displacement @ up) > MAX_HEIGHT_DIFFERENCE_M
        or np.linalg.norm(displacement) < PAIR_DISTANCE_RANGE_M[0]
        or not is_similar_size
    ):
        return False

    mirror_axes = compute_facing_axes(displacement, up)
    mirror_normal = mirror_axes[:, 2]
    midpoint = (original.box.center + candidate.box.center) / 2
    if original.is_planar and candidate.is_planar:
        normal = original.box.axes[:, 2]
        reflected_normal = normal - 2 * (normal @ mirror_normal) * mirror_normal
        if reflected_normal @ candidate.box.axes[:, 2] < 0.9:
            return False
    camera_positions = [get_camera_position(frame_name) for frame_name in candidate.observations]
    if min((position - midpoint) @ mirror_normal for position in camera_positions) < 0.1:
        return False

    ray_origin = camera_positions[0]
    ray = candidate.box.center - ray_origin
    crossing = ray_origin + ray * ((midpoint - ray_origin) @ mirror_normal) / (ray @ mirror_normal)
    points, normals = point_cloud.query_neighborhood(crossing, mirror_axes, WALL_SEARCH_RADIUS_M)
    is_wall = (np.abs(points[:, 2]) < WALL_TOLERANCE_M) & (normals[:, 2] > 0.9)
    lateral_offsets = points[is_wall, 0]
    return bool(min((lateral_offsets < 0).sum(), (lateral_offsets > 0).sum()) >= MIN_WALL_POINTS)
