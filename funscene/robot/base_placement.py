"""Base placement: the floor position from which a robot operates an element."""

import numpy as np

from funscene.relations.graph_index import GraphIndex
from funscene.scene.geometry import compute_facing_axes
from funscene.scene.plan import Robot

# Geometry between these heights above the floor is an obstacle for the base.
MIN_OBSTACLE_HEIGHT_M, MAX_OBSTACLE_HEIGHT_M = 0.12, 1.4
PREFERRED_DISTANCE_M = 0.65  # Horizontal distance from the base to the element.
MAX_APPROACH_ANGLE_RAD = np.radians(70)  # From the element's surface normal.
PATH_CLEARANCE_M = 0.05  # Minimum gap between the base's footprint and the gripper's path.
MAX_OUTLIER_POINTS = 12  # This many scan points in the footprint are treated as sensor noise.
FLOOR_SEARCH_RADIUS_M = 0.25  # A candidate is penalized if no floor point lies within this radius.
FLOOR_TOLERANCE_M = 0.08  # Maximum height difference between a floor point and the floor.


class OutOfReachError(Exception):
    """No base position can reach the element. The message is a clause for the plan's text."""


def select_base_pose(
    graph_index: GraphIndex, cloud_xyz: np.ndarray, element_id: str, path: np.ndarray, robot: Robot
) -> np.ndarray:
    """Return the (3,) floor position, in meters, from which `robot` can follow all of `path`.

    `path` holds the (N, 3) gripper positions for the element `element_id`. Candidates are sampled
    on a polar grid in front of the element, and tested for collision with `path` and with the
    (M, 3) scan points `cloud_xyz`, or with the nodes' boxes if there are no points. For a fixed
    arm, the position is the one below `robot.shoulder`. Raises `OutOfReachError`.
    """
    up, contact_point = graph_index.up, path[0]
    if robot.shoulder is not None:
        distance_m = np.linalg.norm(path - robot.shoulder, axis=1).max()
        if distance_m > robot.reach_m:
            raise OutOfReachError(
                f"it is {distance_m:.2f} m from the arm, which reaches {robot.reach_m:g} m"
            )
        return _project_to_floor(graph_index, np.array(robot.shoulder))
    if (height_m := contact_point @ up - graph_index.floor) > robot.highest_m:
        raise OutOfReachError(
            f"it is {height_m:.2f} m up, and the robot reaches {robot.highest_m:g} m"
        )

    # The (3, 2) basis of the horizontal plane: to the element's right, and outward from it.
    plane_axes = compute_facing_axes(graph_index.get_normal(element_id), up)[:, [0, 2]]
    candidates, costs = _sample_candidates(robot.reach_m)
    path_xy = (path - contact_point) @ plane_axes
    path_distances_m = np.linalg.norm(candidates[:, None] - path_xy, axis=-1)
    is_feasible = path_distances_m.max(1) <= robot.reach_m + 1e-6
    is_feasible &= path_distances_m.min(1) > robot.radius_m + PATH_CLEARANCE_M

    search_radius_m = robot.reach_m + robot.radius_m + FLOOR_SEARCH_RADIUS_M
    if len(cloud_xyz):
        x, y, z = np.column_stack([plane_axes, up]).T @ np.ascontiguousarray(cloud_xyz).T
        cloud_xy = np.column_stack([x, y]) - contact_point @ plane_axes
        heights_m = z - graph_index.floor
        is_nearby = np.abs(cloud_xy[:, 0]) < search_radius_m
        is_nearby &= np.abs(cloud_xy[:, 1]) < search_radius_m
        is_obstacle = (heights_m > MIN_OBSTACLE_HEIGHT_M) & (heights_m < MAX_OBSTACLE_HEIGHT_M)
        obstacle_xy = cloud_xy[is_nearby & is_obstacle]
        floor_xy = cloud_xy[is_nearby & (np.abs(heights_m) < FLOOR_TOLERANCE_M)]
        obstacle_counts = _count_points_in_radius(obstacle_xy, candidates, robot.radius_m)
        is_feasible &= obstacle_counts <= MAX_OUTLIER_POINTS
        costs += _count_points_in_radius(floor_xy, candidates, FLOOR_SEARCH_RADIUS_M) == 0
    else:
        positions = contact_point + candidates @ plane_axes.T
        is_feasible &= _compute_box_clearance_mask(
            graph_index, positions, search_radius_m, robot.radius_m
        )
    if not is_feasible.any():
        raise OutOfReachError(f"there is no free floor within {robot.reach_m:g} m of it")
    best_candidate = candidates[np.where(is_feasible, costs, np.inf).argmin()]
    return _project_to_floor(graph_index, contact_point + plane_axes @ best_candidate)


def _sample_candidates(reach_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 2) offsets from the element on a polar grid, and their (N,) costs."""
    angles, radii = np.meshgrid(
        np.linspace(-MAX_APPROACH_ANGLE_RAD, MAX_APPROACH_ANGLE_RAD, 19),
        np.linspace(0.2, 1, 17) * reach_m,
    )
    offsets = np.column_stack([(radii * np.sin(angles)).ravel(), (radii * np.cos(angles)).ravel()])
    costs = np.abs(angles) / 2 + np.abs(radii - min(PREFERRED_DISTANCE_M, 0.8 * reach_m))
    return offsets, costs.ravel()


def _project_to_floor(graph_index: GraphIndex, point: np.ndarray) -> np.ndarray:
    return point - (point @ graph_index.up - graph_index.floor) * graph_index.up


def _count_points_in_radius(points: np.ndarray, centers: np.ndarray, radius_m: float) -> np.ndarray:
    from scipy.spatial import KDTree  # Deferred, because SciPy is slow to import.

    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    return tree.query_ball_point(centers, radius_m, return_length=True)


def _compute_box_clearance_mask(
    graph_index: GraphIndex, positions: np.ndarray, search_radius_m: float, base_radius_m: float
) -> np.ndarray:
    """Return which (N, 3) `positions` are over `base_radius_m` from every node's box, horizontally.

    Used for a graph without a point cloud, whose nodes are the only known obstacles.
    """
    up = graph_index.up
    bottoms_m = graph_index.centers @ up - graph_index.heights / 2 - graph_index.floor
    tops_m = bottoms_m + graph_index.heights
    is_obstacle = (bottoms_m < MAX_OBSTACLE_HEIGHT_M) & (tops_m > MIN_OBSTACLE_HEIGHT_M)
    bounding_radii_m = np.linalg.norm(graph_index.edge_vectors, axis=(1, 2)) / 2
    center_distances_m = np.linalg.norm(graph_index.centers - positions.mean(0), axis=1)
    is_nearby = center_distances_m < bounding_radii_m + 2 * search_radius_m
    is_clear = np.ones(len(positions), bool)
    for node_index in np.flatnonzero(is_nearby & is_obstacle):
        box = graph_index.graph.nodes[node_index].to_box()
        positions_at_box_height = positions + np.outer((box.center - positions) @ up, up)
        is_clear &= box.compute_distance(positions_at_box_height) > base_radius_m
    return is_clear
