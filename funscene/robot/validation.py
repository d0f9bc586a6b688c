"""Validates a plan against the scene graph, whether it comes from the planner or from a file."""

import numpy as np

from funscene.relations.graph_index import GraphIndex
from funscene.scene.errors import RequestError
from funscene.scene.geometry import axis_angle_to_matrix, normalize_vectors
from funscene.scene.plan import Goal, Plan, PlanStep, Robot

MAX_STEPS = 500
CONTACT_TOLERANCE_M = 0.05  # Maximum distance from a step's position to its element's box.
MAX_TRAVEL_M = 1.5
SKILLS_REQUIRING_GRASP = {"probe", "pull", "push", "rotate", "release"}


def compute_step_path(step: PlanStep) -> np.ndarray:
    """Return (N, 3) waypoints of the gripper during `step`, in meters, in the step's frame."""
    start = np.array(step.position)
    if step.skill in ("navigate", "grasp", "probe", "release"):
        return start[None]
    if step.arc:
        axis, origin = normalize_vectors(step.arc.axis), np.array(step.arc.origin)
        angles = np.linspace(0, step.arc.angle_rad, 5)
        return np.array(
            [origin + axis_angle_to_matrix(axis, angle) @ (start - origin) for angle in angles]
        )
    return np.array([start, start + np.multiply(step.direction, step.travel_m or 0)])


def validate_plan(
    plan: Plan, graph_index: GraphIndex, robot: Robot, displaced_ids: frozenset[str] = frozenset()
) -> None:
    """Raise `RequestError` unless `plan` is consistent with the graph and feasible for `robot`.

    `plan` must be in the capture's frame. The elements in `displaced_ids` have moved since the
    scan, so their contact points may be up to `MAX_TRAVEL_M` farther from their boxes.
    """
    if len(plan.steps) > MAX_STEPS:
        raise RequestError(f"A plan has at most {MAX_STEPS} steps, but this has {len(plan.steps)}.")
    for goal_index, goal in enumerate(plan.goals):
        _validate_goal(goal, goal_index, graph_index)
    grasped_id: str | None = None
    min_goal_index = 0
    for number, step in enumerate(plan.steps, 1):
        error_message: str | None
        if not min_goal_index <= step.goal < len(plan.goals):
            error_message = (
                f"its goal index is {step.goal}, outside [{min_goal_index}, {len(plan.goals)})"
            )
        elif step.node != (element_id := plan.goals[step.goal].element):
            error_message = f"its node is {step.node!r}, but its goal's element is {element_id!r}"
        else:
            is_displaced = step.node in displaced_ids
            error_message = _find_step_error(step, grasped_id, is_displaced, graph_index, robot)
        if error_message:
            raise RequestError(
                f"Step {number} of the plan ({step.skill}) is invalid: {error_message}."
            )
        match step.skill:
            case "grasp":
                grasped_id = step.node
            case "release":
                grasped_id = None
            case "pull" | "push":
                displaced_ids |= {step.node}
        min_goal_index = step.goal
    if grasped_id:
        raise RequestError(f"The plan grasps {grasped_id}, and has no release step for it.")


def _validate_goal(goal: Goal, goal_index: int, graph_index: GraphIndex) -> None:
    for index, node in enumerate(graph_index.get_nodes([goal.element, *goal.fallbacks])):
        if node.kind != "element":
            field_name = f"fallbacks[{index - 1}]" if index else "element"
            raise RequestError(
                f"goals[{goal_index}].{field_name} must be a node of kind 'element', "
                f"but {node.id!r} ({node.label}) has kind {node.kind!r}."
            )
        object_ids = {edge.object for edge in graph_index.edges_by_node[node.id]}
        if goal.object is not None and goal.object not in object_ids:
            raise RequestError(f"The graph has no edge from {node.id} to {goal.object}.")


def _find_step_error(
    step: PlanStep,
    grasped_id: str | None,
    is_displaced: bool,
    graph_index: GraphIndex,
    robot: Robot,
) -> str | None:
    """Return why `step` is infeasible while the gripper holds `grasped_id`, or None."""
    if abs((norm := np.linalg.norm(step.direction)) - 1) > 0.01:
        return f"its direction must be a unit vector, but has norm {norm:.2f}"
    expected_id = step.node if step.skill in SKILLS_REQUIRING_GRASP else None
    if grasped_id != expected_id:
        return (
            f"the gripper must hold {expected_id or 'nothing'}, but holds {grasped_id or 'nothing'}"
        )
    path = compute_step_path(step)
    # Negated, so that NaN is rejected too.
    if not np.linalg.norm(np.diff(path, axis=0), axis=1).sum() <= MAX_TRAVEL_M:
        return f"it travels over the maximum of {MAX_TRAVEL_M} m"
    if step.skill == "navigate":
        return None
    distance_m = graph_index.nodes[step.node].to_box().compute_distance(path[0])
    tolerance_m = CONTACT_TOLERANCE_M + (MAX_TRAVEL_M if is_displaced else 0)
    if distance_m > tolerance_m:
        return (
            f"its position is {distance_m:.2f} m from {step.node}, "
            f"and the maximum is {tolerance_m:g} m"
        )
    if robot.shoulder:
        shoulder_distance_m = np.linalg.norm(path - robot.shoulder, axis=1).max()
        if shoulder_distance_m > robot.reach_m + 0.001:
            return (
                f"its path extends {shoulder_distance_m:.2f} m from the shoulder, "
                f"and the arm's reach is {robot.reach_m:g} m"
            )
    return None
