"""The arm's motion primitive for each skill. Its only inputs are the step and proprioception."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

import numpy as np

from funscene.robot.executor import Outcome
from funscene.robot.skills import PRESS_TRAVEL_M, PROBE_TRAVEL_M, RETREAT_DISTANCE_M
from funscene.scene.geometry import matrix_to_quaternion, normalize_vectors, quaternion_to_matrix
from funscene.scene.graph import Quaternion, Vector, round_vector
from funscene.scene.plan import Arc, PlanStep, Skill
from funscene.sim.control import ArmController, MotionError
from funscene.sim.franka import FINGER_SPEED_M_S, Franka
from funscene.sim.grasp_control import MIN_GRASP_WIDTH_M, GraspController, compute_swivel
from funscene.sim.inverse_kinematics import compute_tucked_angles, select_approach
from funscene.sim.pose import Pose, rotation_vector_to_matrix

STANDOFF_M = 0.07
APPROACH_TILTS_RAD = (0, 0.35, -0.35, 0.6, -0.6)  # From the planned axis, attempted in this order.
MAX_OPENING_M = 0.078
# The lateral offset and finger opening of each attempt, in meters. Several are needed because a
# step gives neither the element's width nor the distance to its neighbors.
GRASP_ATTEMPTS = ((0, 0.05), (0, 0.03), (0, MAX_OPENING_M), (0.015, 0.04), (-0.015, 0.04))
RELEASE_CLEARANCE_M = 0.016  # How much the fingers open to release.
GRASP_DEPTH_M = 0.035  # Of the fingertips, beyond the scanned surface.
BAR_DEPTH_M = 0.012  # Of a typical handle's center, about which the gripper swivels.
POSITION_TOLERANCE_M = 0.02  # The maximum expected error of a planned position.
CONTACT_FORCE_N = 8.0
PRESS_FORCE_N = 15.0
CONTACT_SPEED_M_S = 0.05


class MotionPrimitives:
    """Executes manipulation steps with `arm`, and keeps the grasp state between them."""

    def __init__(self, arm: Franka) -> None:
        self._arm = arm
        self._controller = ArmController(arm)
        self._grasp: GraspController | None = None
        self._is_near_surface = False

    def execute_step(self, step: PlanStep) -> Outcome:
        """Execute `step`, whose skill is not `navigate` or `plug`, or raise `MotionError`."""
        handlers: dict[Skill, Callable[[PlanStep], Outcome]] = {
            "grasp": self._grasp_element,
            "probe": self._probe_element,
            "pull": self._pull_element,
            "push": self._push_element,
            "rotate": self._rotate_element,
            "press": self._press_element,
            "release": self._release_element,
        }
        return handlers[step.skill](step)

    def retract_arm(self) -> None:
        """Release any grasp, and return to the tucked configuration unless that is blocked."""
        with suppress(MotionError):  # After a collision, staying in place is the safest option.
            self._retract_gripper(RETREAT_DISTANCE_M)
            self._tuck_arm()

    def _grasp_element(self, step: PlanStep) -> Outcome:
        controller = self._controller
        _, initial_opening_m = GRASP_ATTEMPTS[0]
        pose, nominal_rotation = self._approach_element(
            step, initial_opening_m, GRASP_DEPTH_M, BAR_DEPTH_M
        )
        for offset_m, opening_m in GRASP_ATTEMPTS:
            grasp_pose = Pose(pose.position + offset_m * pose.rotation[:, 1], pose.rotation)
            pregrasp_pose = grasp_pose.translate_forward(-GRASP_DEPTH_M - POSITION_TOLERANCE_M)
            self._move_fingers(opening_m)
            controller.move_gripper(pregrasp_pose)
            shortfall_m = self._close_fingers_at(grasp_pose)
            if shortfall_m and self._arm.opening_m > MIN_GRASP_WIDTH_M:
                # The grasp may be shallow, but closing has centered the gripper for a retry.
                self._open_fingers()
                self._close_fingers_at(controller.pose.translate_forward(shortfall_m))
            if self._arm.opening_m > MIN_GRASP_WIDTH_M:
                self._grasp = GraspController(controller, nominal_rotation)
                return Outcome(True)
            controller.move_gripper(pregrasp_pose)
        raise MotionError("the fingers closed on nothing")

    def _probe_element(self, step: PlanStep) -> Outcome:
        grasp = self._require_grasp()
        for direction in step.options or [step.direction]:
            if step.arc:
                sign = 1 if np.dot(direction, step.direction) > 0 else -1
                has_moved = self._follow_arc(step, step.arc, sign) > 0.8 * step.arc.angle_rad
            else:
                grasp.traveled_m = 0.0
                travel_m = step.travel_m or PROBE_TRAVEL_M
                has_moved = grasp.follow_constraint(normalize_vectors(direction), travel_m)
            self._require_grasp()
            if has_moved:
                return Outcome(True, direction=direction)
        raise MotionError("it does not give way in any direction")

    def _pull_element(self, step: PlanStep) -> Outcome:
        grasp = self._require_grasp()
        travel_m = _compute_travel_m(step)
        grasp.follow_constraint(normalize_vectors(step.direction), travel_m)
        return self._evaluate_progress(grasp.traveled_m, travel_m)

    def _push_element(self, step: PlanStep) -> Outcome:
        """Push beyond the planned travel, up to the joint's limit, so that it closes fully."""
        grasp = self._require_grasp()
        travel_m = _compute_travel_m(step)
        max_travel_m = 2 * travel_m + POSITION_TOLERANCE_M
        grasp.follow_constraint(normalize_vectors(step.direction), max_travel_m)
        return self._evaluate_progress(grasp.traveled_m, travel_m)

    def _rotate_element(self, step: PlanStep) -> Outcome:
        if step.arc is None:
            raise MotionError("the step has no `arc`")
        return self._evaluate_progress(self._follow_arc(step, step.arc), step.arc.angle_rad)

    def _press_element(self, step: PlanStep) -> Outcome:
        depth_m = (step.travel_m or PRESS_TRAVEL_M) + POSITION_TOLERANCE_M
        pose, _ = self._approach_element(step, 0.0, depth_m)
        made_contact = not self._controller.move_gripper(pose, CONTACT_SPEED_M_S, PRESS_FORCE_N)
        self._retract_gripper(STANDOFF_M)
        if not made_contact:
            raise MotionError("the fingers met nothing to press")
        return Outcome(True)

    def _release_element(self, step: PlanStep) -> Outcome:
        """Retract from the measured pose, which differs from `step` after a compliant motion."""
        self._retract_gripper(step.travel_m or RETREAT_DISTANCE_M)
        return Outcome(True)

    def _approach_element(
        self, step: PlanStep, opening_m: float, depth_m: float, pivot_depth_m: float = 0.0
    ) -> tuple[Pose, np.ndarray]:
        """Move to just before `step.position`, with the fingers `opening_m` apart.

        Returns the final pose, `depth_m` beyond the surface, and its rotation without the swivel
        and tilt. Those rotate the gripper about a point `pivot_depth_m` beyond the surface.
        """
        planned_pose = Pose(np.array(step.position), quaternion_to_matrix(step.orientation))
        pivot = planned_pose.translate_forward(pivot_depth_m).position
        swivel = compute_swivel(self._arm.shoulder, planned_pose)
        error_message = "the arm cannot get its hand there"
        for tilt_rad in APPROACH_TILTS_RAD:
            rotation = rotation_vector_to_matrix(swivel + tilt_rad * planned_pose.rotation[:, 0])
            pose = Pose(pivot, rotation @ planned_pose.rotation)
            pose = pose.translate_forward(depth_m - pivot_depth_m)
            if approach := select_approach(self._arm, pose, STANDOFF_M + depth_m):
                pregrasp_pose = approach.pose.translate_forward(-depth_m - POSITION_TOLERANCE_M)
                if self._move_to_pregrasp(approach.standoff_angles, pregrasp_pose, opening_m):
                    return approach.pose, rotation.T @ approach.pose.rotation
                error_message = "something is in the arm's way"
        raise MotionError(error_message)

    def _move_to_pregrasp(self, standoff_angles: np.ndarray, pose: Pose, opening_m: float) -> bool:
        """Move to `standoff_angles` and then `pose`. Return False if either motion is blocked.

        The path goes through the tucked configuration, because the arm has no obstacle map.
        """
        self._retract_gripper(RETREAT_DISTANCE_M)
        self._tuck_arm()
        self._arm.target_opening_m = opening_m
        tucked_angles = compute_tucked_angles(self._arm, pose.position)
        self._controller.move_joints(np.append(tucked_angles[:6], standoff_angles[6]))
        try:
            self._controller.move_joints(standoff_angles)
        except MotionError:
            return False
        self._is_near_surface = True
        return self._controller.move_gripper(pose, CONTACT_SPEED_M_S, CONTACT_FORCE_N)

    def _tuck_arm(self) -> None:
        tucked_angles = compute_tucked_angles(self._arm, self._controller.pose.position)
        self._controller.move_joints(np.append(tucked_angles[:6], self._arm.joint_angles[6]))

    def _retract_gripper(self, distance_m: float) -> None:
        if self._grasp:
            self._open_fingers()
        if self._is_near_surface:
            self._controller.move_gripper(self._controller.pose.translate_forward(-distance_m))
        self._grasp = None
        self._is_near_surface = False

    def _close_fingers_at(self, target: Pose) -> float:
        """Close at `target` or at first contact. Return the remaining distance, in meters."""
        controller = self._controller
        shortfall_m = 0.0
        if not controller.move_gripper(target, CONTACT_SPEED_M_S, CONTACT_FORCE_N):
            # Retract slightly, so that the fingertips do not drag on the surface.
            controller.move_gripper(controller.pose.translate_forward(-0.002))
            shortfall_m = float(
                (target.position - controller.pose.position) @ target.rotation[:, 2]
            )
        self._move_fingers(0.0)
        return shortfall_m

    def _open_fingers(self) -> None:
        self._move_fingers(min(self._arm.opening_m + RELEASE_CLEARANCE_M, MAX_OPENING_M))

    def _move_fingers(self, opening_m: float) -> None:
        """Set the opening at low arm stiffness, so that the gripper moves and not the handle."""
        duration_s = abs(opening_m - self._arm.opening_m) / 2 / FINGER_SPEED_M_S + 0.1
        self._arm.target_opening_m = opening_m
        self._controller.hold_pose(self._controller.pose, duration_s, stiffness_n_m=50.0)

    def _require_grasp(self) -> GraspController:
        if self._grasp is None:
            raise MotionError("the hand holds nothing")
        if self._grasp.is_grasp_lost:
            raise MotionError("it slipped out of the fingers")
        return self._grasp

    def _follow_arc(self, step: PlanStep, arc: Arc, sign: int = 1) -> float:
        """Rotate along `arc`, reversed if `sign` is -1. Return the angle reached, in radians."""
        is_lever = _compute_arc_radius_m(step, arc) > POSITION_TOLERANCE_M
        origin = np.array(arc.origin) if is_lever else None
        axis = sign * normalize_vectors(arc.axis)
        return self._require_grasp().rotate_element(axis, origin, arc.angle_rad)

    def _evaluate_progress(self, actual: float, planned: float) -> Outcome:
        """Succeed if `actual` is at least 40% of `planned`, which only estimates the joint's range.

        The outcome has the pose at which to grasp the element again.
        """
        rotation = self._require_grasp().nominal_rotation
        if actual < 0.1 * planned:
            raise MotionError("it does not move")
        if actual < 0.4 * planned:
            raise MotionError(f"it stuck after {actual / planned:.0%} of the way")
        bar_center = self._controller.pose.translate_forward(BAR_DEPTH_M - GRASP_DEPTH_M).position
        surface_point = Pose(bar_center, rotation).translate_forward(-BAR_DEPTH_M).position
        return Outcome(
            True,
            position=cast(Vector, round_vector(surface_point)),
            orientation=cast(Quaternion, round_vector(matrix_to_quaternion(rotation))),
        )


def _compute_arc_radius_m(step: PlanStep, arc: Arc) -> float:
    offset = np.subtract(step.position, arc.origin)
    return float(np.linalg.norm(np.cross(normalize_vectors(arc.axis), offset)))


def _compute_travel_m(step: PlanStep) -> float:
    travel_m = step.travel_m
    if step.arc:
        travel_m = _compute_arc_radius_m(step, step.arc) * step.arc.angle_rad
    if not travel_m or travel_m < 0:
        raise MotionError("the step needs a positive `travel_m`, or an `arc` of positive length")
    return travel_m
